"""The agent's tools. These tables stand where a real app would call a weather service and an airline."""

import pixie

FORECASTS = {
    "Lisbon": {"sky": "sunny", "celsius": 24},
    "Oslo": {"sky": "snowing", "celsius": -3},
    "Rome": {"sky": "cloudy", "celsius": 18},
}
FLIGHTS = {
    ("Oslo", "Rome"): {"flight": "EX 204", "departs": "07:40", "euros": 129},
    ("Rome", "Lisbon"): {"flight": "EX 310", "departs": "13:15", "euros": 88},
}


@pixie.wrap(purpose="input", name="get_weather")
def get_weather(city: str) -> dict:
    """Get the weather forecast for a city."""
    return FORECASTS.get(city, {"error": f"no forecast for {city}"})


@pixie.wrap(purpose="input", name="find_flight")
def find_flight(origin: str, destination: str) -> dict:
    """Find the cheapest flight between two cities."""
    return FLIGHTS.get((origin, destination), {"error": f"no flights from {origin} to {destination}"})


TOOLS = {tool.__name__: tool for tool in (get_weather, find_flight)}
