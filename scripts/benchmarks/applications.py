"""Jobs of real applications, as Debian ships them. Each takes the scale of the work."""

from pathlib import Path

from launch import Job, empty, run

WATER = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""

SILICON = """&control pseudo_dir='/usr/share/espresso/pseudo', outdir='{scratch}' /
&system ibrav=2, celldm(1)=10.2, nat=2, ntyp=1, ecutwfc=40 /
&electrons conv_thr=1e-9 /
ATOMIC_SPECIES
Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS alat
Si 0 0 0
Si 0.25 0.25 0.25
K_POINTS automatic
{points} {points} {points} 1 1 1
"""


def lammps(scale: float) -> Job:
    """The melt example, for 3000 steps."""
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    script = empty("melt") / "in.melt"
    script.write_text(melt.replace("run\t\t250", f"run {int(3000 * scale)}"))
    return Job(("lmp", "-in", script, "-log", "none"))


def gromacs(scale: float) -> Job:
    """A 3 nm box of water with particle-mesh Ewald, for 2000 steps."""
    box = empty("water")
    (box / "topol.top").write_text(WATER)
    (box / "grompp.mdp").write_text(f"nsteps = {int(2000 * scale)}\ncoulombtype = PME\n")
    run(box, "gmx", "solvate", "-cs", "spc216.gro", "-box", "3", "-o", "conf.gro", "-p", "topol.top")
    run(box, "gmx", "grompp")
    return Job(("gmx_mpi", "mdrun", "-s", box / "topol.tpr", "-ntomp", "1", "-reprod"))


def espresso(scale: float) -> Job:
    """The ground state of silicon on a 10-point grid, with each Fourier transform shared by the ranks."""
    script = empty("silicon") / "pw.in"
    script.write_text(SILICON.format(scratch=script.parent, points=max(1, round(10 * scale ** (1 / 3)))))
    return Job(("pw.x", "-nk", "1", "-in", script))
