"""A handoff that takes input runs the application's callback with the model's data, so it is a call."""

import copy
import os
from typing import Any

from agents import Handoff

from holdwire.clients.messages import make_call
from holdwire.errors import Blocked
from holdwire.frameworks.openai_agents.runs import Runs

TOOL = "handoff"  # the SDK's own names, such as `transfer_to_billing`, read as payments


def guarded_handoff(target: Any, runs: Runs) -> Any:
    """A copy that checks its input first. Any other kind of handoff is returned as it is."""
    if not (isinstance(target, Handoff) and target.input_json_schema.get("properties")):
        return target
    guarded_for, original = getattr(target, "_holdwire", (None, target))
    if guarded_for is runs:
        return target

    async def invoke(context: Any, arguments: str) -> Any:
        conversation = runs.conversation(context)
        call = make_call(os.urandom(8).hex(), TOOL, arguments)  # the SDK does not pass the call's id
        decision = await conversation.aask(await conversation.acheck(call))
        if not decision.allowed:
            raise Blocked(decision)
        return await original.on_invoke_handoff(context, arguments)

    def failed(context: Any, error: Exception) -> Any:
        if isinstance(error, Blocked):
            return str(error)
        if own := getattr(original, "failure_error_function", None):
            return own(context, error)
        raise error

    copied = copy.copy(original)
    copied.on_invoke_handoff, copied.failure_error_function = invoke, failed
    copied._holdwire = runs, original
    return copied
