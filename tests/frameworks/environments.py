"""Where each framework is installed, and the only variables that it gets."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FRAMEWORKS = ("openai_agents", "langchain", "pydantic_ai", "claude_agent_sdk", "crewai", "google_adk")
QUIET = {
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
}


def python(framework):
    return ROOT / ".tools/frameworks" / ("crewai" if framework == "crewai" else "most") / "bin/python"


def variables(home):
    return {"HOME": str(home), "PATH": "/usr/bin:/bin", "PYTHONPATH": f"{ROOT}:{ROOT / 'src'}", **QUIET}
