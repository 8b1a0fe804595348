"""truegauge alert"""

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json


def alert(*, config: Config = None, json: Json = False) -> int:
    """Send a test alert to each address in the project file, and say which took it.

    Example: `truegauge alert`
    """
    from truegauge_tasks.alerts import services
    from truegauge_tasks.project import load_project

    project = load_project(config)
    name, urls = project.settings.name, project.settings.alerts.urls
    if not urls:
        raise InputError(f"There is no address to alert. Set `urls` in [alerts] of {project.file.name}.")
    services.check(urls)
    body = f"This is a test. Alerts on {name} will arrive here."
    results = []
    for position, url in enumerate(urls, 1):
        service, delivered = url.partition("://")[0], services.send(url, f"{name}: test alert", body)
        results.append({"address": position, "service": service, "delivered": delivered})
        if not json:
            outcome = "received the alert" if delivered else "failed. Check its host, port and credentials"
            output.say(f"Address {position} ({service}) {outcome}.")
    if json:
        output.emit({"results": results})
    return 0 if all(result["delivered"] for result in results) else 1
