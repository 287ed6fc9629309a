"""A tool-calling agent behind FastAPI. Serve it with `uvicorn examples.travel_agent.server:app`."""
