"""The `ecoc` command. Nothing else in the package imports it."""

import gc
import sys
from collections.abc import Sequence
from typing import cast

import gymnasium as gym
import typer

from ecoc_envs.cli import evaluation, experiments, training
from ecoc_envs.studies import compilation_cache
from ecoc_envs.utils.processes import Terminated

app = typer.Typer(
    help="Reinforcement learning with very many discrete actions.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("train")(training.train_policy)
app.command("evaluate")(evaluation.evaluate_policy)
app.command("show")(evaluation.show_policy)
app.command("demo")(training.run_demo)
app.command("list")(experiments.list_environments)
app.command("compare")(experiments.compare_solvers)
app.command("reproduce")(experiments.reproduce_figures)
app.command("bench")(experiments.run_benchmarks)


@app.callback()
def _configure_process(context: typer.Context) -> None:
    gc.set_threshold(10_000)  # importing JAX and tracing allocate many long-lived objects
    if context.invoked_subcommand not in ("bench", "compare"):  # these measure compilation time
        compilation_cache.enable_cache()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `ecoc` and return its exit status. An error is one line on standard error.

    Args:
        arguments: The command line after the program's name. None is `sys.argv[1:]`.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return app(list(arguments) or ["--help"], "ecoc", standalone_mode=False) or 0
    except Terminated as error:
        return cast(int, error.code)
    except SystemExit as error:  # propagating status 0 would report an aborted run as a success
        message, status = f"the environment raised SystemExit({error.code!r})", 1
    except typer.TyperException as error:
        message, status = error.format_message(), error.exit_code
    except (ValueError, OSError, gym.error.Error) as error:
        message, status = str(error), 1
    except Exception as error:  # most likely from the user's environment
        message, status = f"{type(error).__name__}: {error}", 1
    # The message may quote an untrusted file, so remove terminal control characters.
    line = "".join(filter(str.isprintable, " ".join(message.split())))
    print("ecoc: error:", line, file=sys.stderr)
    return status
