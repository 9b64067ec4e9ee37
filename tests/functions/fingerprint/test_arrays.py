import numpy as np

from orca_core.functions.fingerprint import fingerprint


def test_an_open_archive_counts_by_its_arrays():
    def digest(name, gain):
        np.savez(name, gain=gain)
        with np.load(name) as archive:
            return fingerprint(lambda: archive["gain"]).digest

    assert digest("a.npz", 2) == digest("b.npz", 2) != digest("c.npz", 3)
