"""Several hosts on one machine: network namespaces on a switch of their own, with no way out. It needs root."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager

from tests.services import programs

_NEW_NETWORK = 0x40000000


class Network:
    def __init__(self, hosts, stack):
        self._prefix = f"flownb-{os.urandom(4).hex()}-"
        self.addresses = {host: f"10.213.0.{number}" for number, host in enumerate(hosts, 1)}
        for host in ("switch", *hosts):
            self._run("netns", "add", self._prefix + host)
            stack.callback(self._run, "netns", "delete", self._prefix + host)
        self._on("switch", "link add name switch up type bridge")
        for host, address in self.addresses.items():
            self._on("switch", f"link add name {host} up master switch type veth peer eth0 netns {self._prefix}{host}")
            for command in (f"address add {address}/24 dev eth0", "link set dev eth0 up", "link set dev lo up"):
                self._on(host, command)

    @contextmanager
    def inside(self, host):
        """This thread is on that host, and so are the threads and processes that it starts."""
        with open("/proc/thread-self/ns/net") as before, open(f"/run/netns/{self._prefix}{host}") as wanted:
            _enter(wanted)
            try:
                yield
            finally:
                _enter(before)

    @contextmanager
    def cut(self, host):
        """Its packets vanish, both ways, and nobody is told."""
        self._on("switch", f"link set dev {host} nomaster")
        try:
            yield
        finally:
            self._on("switch", f"link set dev {host} master switch")

    @contextmanager
    def congested(self, host):
        """Its packets queue, both ways, for up to a second at 100 kB/s. The rest are dropped."""
        ends = [("switch", host), (host, "eth0")]
        for where, device in ends:
            self._on(where, f"qdisc add dev {device} root tbf rate 800kbit burst 4k latency 1s", program="tc")
        try:
            yield
        finally:
            for where, device in ends:
                self._on(where, f"qdisc delete dev {device} root", program="tc")

    def _on(self, host, command, program="ip"):
        self._run("-n", self._prefix + host, *command.split(), program=program)

    def _run(self, *words, program="ip"):
        found = programs.find(program, debian="iproute2")
        subprocess.run([found, *words], check=True, env=os.environ | programs.library_path(found))


@contextmanager
def of(*hosts):
    with ExitStack() as stack:
        yield Network(hosts, stack)


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _NEW_NETWORK):
        raise OSError(ctypes.get_errno(), "setns")
