"""The HTTP face of the agent."""

from contextlib import asynccontextmanager

from fastapi import FastAPI
from openai import AsyncOpenAI
from pydantic import BaseModel

import pixie
from examples.travel_agent import agent


class Question(BaseModel):
    question: str


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with AsyncOpenAI() as app.state.llm:
        yield


app = FastAPI(lifespan=lifespan)
app.add_middleware(pixie.ASGIMiddleware)


@app.post("/ask")
async def ask(body: Question) -> dict:
    reply = await agent.answer(app.state.llm, body.question)
    return {"reply": pixie.wrap(reply, purpose="output", name="reply")}
