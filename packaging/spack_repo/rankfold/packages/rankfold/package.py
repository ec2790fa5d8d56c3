# mypy: disable-error-code="import-not-found, misc"
"""Builds the checkout that holds this file. Only Spack's own interpreter can import it."""

from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    conflicts,
    depends_on,
    install_tree,
    join_path,
    license,
    run_after,
    variant,
    version,
)
from spack_repo.builtin.build_systems.cargo import CargoPackage


class Rankfold(CargoPackage):
    """Traces any MPI program, without a rebuild, into one Perfetto trace and one JSON profile."""

    git = Path(__file__).resolve().parents[5].as_uri()
    build_directory = "bin"

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    variant("mpi", default=False, description="Add rankfold-merge-mpi. Tracing itself needs no MPI")

    depends_on("c", type="build")
    depends_on("rust@1.88:", type="build")
    depends_on("mpi", when="+mpi")
    # rsmpi reads mpi.h with libclang.
    depends_on("llvm+clang", type="build", when="+mpi")

    conflicts("platform=darwin", msg="Rankfold runs on Linux only")
    conflicts("platform=windows", msg="Rankfold runs on Linux only")

    @property
    def build_args(self) -> list[str]:
        return ["--locked", *(["--features", "mpi"] if self.spec.satisfies("+mpi") else [])]

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        if self.spec.satisfies("+mpi"):
            env.set("MPICC", self.spec["mpi"].mpicc)
            env.set("LIBCLANG_PATH", self.spec["llvm"].prefix.lib)

    @run_after("install")  # type: ignore[untyped-decorator]
    def install_epilogs(self) -> None:
        epilogs = join_path(self.stage.source_path, "scripts", "epilogs")
        install_tree(epilogs, self.prefix.share.rankfold.epilogs)
