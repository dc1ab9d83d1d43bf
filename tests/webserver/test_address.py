"""Nothing here listens: the conditions are checked before the server binds."""

import pytest

from flownb.model.errors import FlownbError
from flownb.webserver.address import Address


@pytest.mark.parametrize(
    ("given", "has_users", "message"),
    [
        ({"host": "0.0.0.0", "certfile": "c.pem"}, False, "only with users"),
        ({"proxy": "https://flows.test"}, False, "only with users"),
        ({"host": "0.0.0.0"}, True, "unencrypted"),
        ({"host": ""}, True, "unencrypted"),
        ({"host": "::"}, True, "unencrypted"),
        ({"host": "localhost.test"}, True, "unencrypted"),
        ({"host": "0.0.0.0", "proxy": "http://flows.test"}, True, "https address"),
        ({"host": "0.0.0.0", "proxy": ""}, True, "https address"),
        ({"keyfile": "k.pem"}, True, "goes with --certfile"),
    ],
)
def test_serving_beyond_this_machine_needs_users_and_encryption(given, has_users, message):
    with pytest.raises(FlownbError, match=message):
        Address(**given).check(has_users)


@pytest.mark.parametrize(
    ("given", "has_users", "start"),
    [
        ({"host": "::1"}, False, "http://[::1]:8780/"),
        ({"host": "localhost"}, False, "http://localhost:8780/"),
        ({"host": "0.0.0.0", "certfile": "c.pem"}, True, "https://0.0.0.0:8780/"),
        ({"host": "0.0.0.0", "proxy": "https://Flows.test:443/team/"}, True, "https://flows.test/team/"),
    ],
)
def test_what_is_allowed(given, has_users, start):
    address = Address(**given)
    address.check(has_users)
    assert address.origin + address.base_path == start


def test_a_certificate_that_cant_be_read_is_named():
    with pytest.raises(FlownbError, match=r"missing\.pem can't be read"):
        Address(certfile="missing.pem").tls()
