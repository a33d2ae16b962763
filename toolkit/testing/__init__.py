"""The checks that every built-in connector passes, for use on your own.

They raise `AssertionError`, and work with any test runner.
"""

from .checks import check_connector, check_round_trip

__all__ = ["check_connector", "check_round_trip"]
