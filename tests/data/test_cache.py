"""The cache's keys and eviction."""

import os

from mfop.data.cache import compute_source_digest, get_cache_directory


def test_key_follows_the_source_and_unused_keys_are_evicted(tmp_path):
    keys = []
    for source in ("a = 1", "a = 2"):
        (tmp_path / "code.py").write_text(source)
        keys.append(compute_source_digest.__wrapped__(tmp_path))
    old_directory = get_cache_directory("example", keys[0])
    assert get_cache_directory("example", keys[1]) != old_directory
    assert old_directory.exists()

    os.utime(old_directory, (0, 0))
    get_cache_directory("example", keys[1])
    assert not old_directory.exists()
