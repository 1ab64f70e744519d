"""The commands, gathered."""

from inspect import signature

import typer

from .convergence import convergence
from .demo import demo
from .embed import embed
from .info import info
from .launcher import command_context
from .spectrum import spectrum

# Plain help starts faster than Rich's, and never reads a user's text as markup.
app = typer.Typer(
    help="Laplacian eigenmaps and Laplace-Beltrami spectra of scans, meshes and tables.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (embed, spectrum, convergence, demo, info):
    app.command()(command_context(command.__name__, signature(command).parameters)(command))
