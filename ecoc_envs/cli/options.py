"""The options that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

EnvId = Annotated[str | None, typer.Argument(metavar="ENV", help="An id, or module:Id.")]
EnvName = Annotated[str | None, typer.Option("--env", help="An id, module:Id or module:factory.")]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="An option of the environment."),
]
PolicyPath = Annotated[Path, typer.Argument(metavar="POLICY", help="A saved policy.")]
Episodes = Annotated[int, typer.Option(min=1, max=10**7, help="The number of evaluation episodes.")]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]
Device = Annotated[str | None, typer.Option(help="cpu, gpu or tpu; an error if unavailable.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the results as one JSON object.")]
OutputDirectory = Annotated[Path, typer.Option("--out", help="The output directory.")]
TitleFilter = Annotated[str, typer.Option("--only", help="Run the rows whose titles contain this.")]
SeedCount = Annotated[int, typer.Option("--seeds", min=1, help="The number of seeds to run.")]
SOLVER_NAMES = "sampled, rcpi, ercpi, brcpi, qlearning, aeqlearning, dqn or aedqn"
