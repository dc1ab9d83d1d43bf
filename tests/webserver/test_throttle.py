from flownb.webserver.throttle import Throttle


def test_waits_double_up_to_a_minute_and_spare_others_until_guesses_come_from_everywhere():
    now = [0.0]
    throttle, waits = Throttle(lambda: now[0]), []
    for _ in range(11):
        throttle.failed("Admin", "here")
        waits.append(throttle.seconds_to_wait("admin", "here"))
    assert waits == [0, 0, 1, 2, 4, 8, 16, 32, 60, 60, 60]
    assert throttle.seconds_to_wait("admin", "elsewhere") == throttle.seconds_to_wait("other", "here") == 0
    for number in range(10):
        throttle.failed("admin", f"place {number}")
        throttle.failed(f"name {number}", "here")
    assert throttle.seconds_to_wait("admin", "elsewhere") == throttle.seconds_to_wait("other", "here") == 2
    now[0] = 3600
    throttle.failed("admin", "here")
    assert throttle.seconds_to_wait("admin", "here") == 0
