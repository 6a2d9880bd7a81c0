import pytest

pytest.register_assert_rewrite("support.zoo_results", "support.zoo_suite")
