"""Self-contained HTML pages. Templates escape everything, so users' names stay text."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined


def page(template: str, **values: object) -> str:
    environment = Environment(loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(values)
