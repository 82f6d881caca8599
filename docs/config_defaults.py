"""A Griffe extension that shows each config field's default value on the API page."""

from typing import Any

import griffe


class ConfigDefaults(griffe.Extension):
    """Replace a factory call, such as `integer_field(32, high=256)`, by its first argument."""

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        call = attr.value
        is_config = attr.module.path.endswith(".config")
        if is_config and isinstance(call, griffe.ExprCall) and call.arguments:
            default = call.arguments[0]
            attr.value = default.value if isinstance(default, griffe.ExprKeyword) else default
