"""The PLS and O2PLS methods. Start at `fitting.fit`."""
