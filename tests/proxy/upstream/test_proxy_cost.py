"""What a plain request does without, once the proxy is warm."""

import struct

import pytest

from support.programs import built, sanitizers
from support.steps import echo

CALLS = 200


@pytest.mark.skipif(bool(sanitizers()), reason="a sanitizer has an allocator of its own")
@pytest.mark.parametrize("method, body", [("GET", None), ("PUT", "x" * 9000)], ids=["GET", "PUT"])
def test_it_allocates_nothing_and_takes_no_lock(serve, sidecar, tmp_path, method, body):
    file = tmp_path / "counts"
    file.write_bytes(bytes(16))
    env = {"LD_PRELOAD": str(built("libcall-counter.so")), "CALL_COUNTS": str(file)}
    with sidecar(serve(echo).url, env=env).connect() as caller:
        def counts_after(calls):
            assert {caller.ask(method, body=body).status for _ in range(calls)} == {200}
            return struct.unpack("QQ", file.read_bytes())

        before = counts_after(20)
        assert min(before) > 0
        # A pause on a busy machine frees spare memory, so one quiet stretch out of several will do.
        # The engine takes a lock now and then, by the clock and not for each call.
        for _ in range(10):
            after = counts_after(CALLS)
            made, before = [b - a for a, b in zip(before, after)], after
            if made[0] == 0 and made[1] < CALLS / 20:
                return
    pytest.fail(f"{CALLS} calls made {made[0]} allocations and took {made[1]} locks")
