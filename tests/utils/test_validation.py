from functools import partial

import pytest

from ecoc_envs.utils import validation


@pytest.mark.parametrize(
    "validate",
    [
        partial(validation.validate_integer, low=0),
        validation.validate_positive,
        validation.validate_non_negative,
        validation.validate_fraction,
    ],
)
@pytest.mark.parametrize(("value", "is_type_error"), [(-1, False), ("1", True), (True, True)])
def test_only_wrong_type_raises_type_error(validate, value, is_type_error):
    with pytest.raises(ValueError, match=f"size must be .*, not {value!r}") as caught:
        validate("size", value)
    assert isinstance(caught.value, TypeError) == is_type_error
