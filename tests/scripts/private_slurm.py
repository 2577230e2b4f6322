"""A Slurm cluster on the tests' own hosts, with its own configuration, key and state."""

import os
import signal
import tempfile
import time
from pathlib import Path

from harness import PATIENCE
from namespaces import HOSTS

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")

CONFIGURATION = """
ClusterName=trial
SlurmctldHost={head}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdSpoolDir={folder}/spool-%n
TmpFS={folder}/spool-%n
SlurmdParameters=config_overrides
SlurmdTimeout=20
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
KillWait=5
GresTypes=gpu
NodeName={nodes} CPUs=8 Gres=gpu:8
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class PrivateSlurm:
    def __init__(self, shell, network):
        self._shell = shell
        self._network = network
        # A socket's path must be short.
        self._scratch = tempfile.TemporaryDirectory(prefix="slurm-")
        self._folder = Path(self._scratch.name)

    def start(self):
        self._configure()
        files = {
            "socket": "munge.socket",
            "key-file": "munge.key",
            "pid-file": "munge.pid",
            "seed-file": "seed",
        }
        options = [f"--{option}={self._folder / name}" for option, name in files.items()]
        munge = self._shell.start("munged", "--foreground", "--force", *options)
        munge.wait_for((self._folder / "munge.socket").exists, "munged listened")
        controller = self._shell.start("slurmctld", "-D")
        for host in HOSTS:
            self._shell.start(*self._network.on(host), "slurmd", "-D", "-N", host)
        idle = f"{len(HOSTS)} idle"
        controller.wait_for(
            lambda: self.ask("sinfo", "--noheader", "--format=%D %t") == idle, "the nodes were up"
        )

    def ask(self, *command):
        started = self._shell.start(*command)
        started.process.wait(PATIENCE)
        time.sleep(0.2)  # Callers ask again and again.
        return started.output.strip()

    def job_field(self, job, name):
        words = self.ask("scontrol", "show", "job", "--oneliner", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)[name]

    def crash(self, host):
        self._network.cut(host)
        for process_id in self._network.processes(host):
            os.kill(process_id, signal.SIGKILL)

    def remove(self):
        """After the network, with which the daemons end."""
        self._scratch.cleanup()

    def _configure(self):
        (self._folder / "munge.key").touch(mode=0o600)
        (self._folder / "munge.key").write_bytes(os.urandom(128))
        text = CONFIGURATION.format(folder=self._folder, head=HOSTS[0], nodes=",".join(HOSTS))
        (self._folder / "slurm.conf").write_text(text)
        # Slurm counts a GPU for each device that is named.
        for number in range(8):
            (self._folder / f"gpu{number}").symlink_to(os.devnull)
        (self._folder / "gres.conf").write_text(f"Name=gpu File={self._folder}/gpu[0-7]\n")
        # No plugin here uses control groups. Of the two versions, only the second would set some up anyway.
        (self._folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self._shell.environment["SLURM_CONF"] = str(self._folder / "slurm.conf")
        del self._shell.environment["OMPI_MCA_plm_rsh_agent"]
