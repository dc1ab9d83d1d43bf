"""Celery as the cluster. Its own messages hold only the name of a job's mailbox.

`broker.Broker` asks for workers and is one. Mailboxes are on the same server, `redis` or `rabbitmq`, which stores
nothing of them, and `encryption` seals what they carry. Start at `broker`.
"""

from flownb.executors.celery.broker import Broker

__all__ = ["Broker"]
