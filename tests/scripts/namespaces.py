"""Hosts made of network namespaces. They see each other through a bridge on the first, and nothing else."""

import contextlib
import functools
import os
import shlex
import shutil
import signal
import subprocess

from harness import write_program

HOSTS = ("north", "south", "west")
PREFIX = f"shoal-test-{os.getpid()}"


def ip(*arguments):
    return subprocess.run(["ip", *arguments], capture_output=True, text=True, check=True).stdout


@functools.cache
def network_obstacle():
    if shutil.which("ip") is None:
        return "ip, of iproute2, is not installed"
    try:
        ip("netns", "add", PREFIX)
        try:
            ip("-n", PREFIX, "link", "add", "near", "type", "veth", "peer", "name", "far")
            ip("-n", PREFIX, "link", "add", "switch", "type", "bridge")
            ip("netns", "exec", PREFIX, "unshare", "--uts", "hostname", "trial")
        finally:
            ip("netns", "delete", PREFIX)
    except subprocess.CalledProcessError as error:
        return error.stderr.strip()
    return None


class Network:
    def __init__(self, folder):
        self._folder = folder
        self._made = []
        self._switch = f"{PREFIX}-{HOSTS[0]}"

    def build(self):
        self._folder.mkdir()
        addresses = {host: f"10.77.0.{number}" for number, host in enumerate(HOSTS, start=1)}
        for host, address in addresses.items():
            self._add_host(host, address)
        names = "".join(f"{address} {host}\n" for host, address in addresses.items())
        (self._folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        self._write_programs()

    def on(self, host):
        """The words that run a command there."""
        return [str(self._folder / "enter"), host]

    def log_in(self, shell):
        shell.prefix = self.on(HOSTS[0])
        shell.environment.pop("OMPI_MCA_oob_tcp_if_include", None)
        shell.environment |= {
            "OMPI_MCA_plm_rsh_agent": str(self._folder / "remote-shell"),
            "PRTE_MCA_plm_ssh_agent": str(self._folder / "remote-shell"),  # Open MPI 5's name.
            "OMPI_MCA_btl": "self,tcp",
            # The hosts share this machine's cores.
            "OMPI_MCA_mpi_yield_when_idle": "1",
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "OMP_NUM_THREADS": "1",
        }

    def cut(self, host):
        """Packets vanish, and neither side is told."""
        (self._folder / f"cut-{host}").touch()
        ip("-n", self._switch, "link", "set", host, "nomaster")

    def bytes_received(self, host):
        counter = "/sys/class/net/eth0/statistics/rx_bytes"
        return int(ip("netns", "exec", f"{PREFIX}-{host}", "cat", counter))

    def processes(self, host):
        return [int(word) for word in ip("netns", "pids", f"{PREFIX}-{host}").split()]

    def remove(self):
        for host in self._made:
            for process_id in self.processes(host):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process_id, signal.SIGKILL)
            ip("netns", "delete", f"{PREFIX}-{host}")
        self._made.clear()

    def _add_host(self, host, address):
        namespace = f"{PREFIX}-{host}"
        ip("netns", "add", namespace)
        self._made.append(host)
        if namespace == self._switch:
            # A bridge would borrow the address of a port, which then took in packets even when cut.
            ip("-n", namespace, "link", "add", "eth0", "address", "02:00:00:00:00:01", "type", "bridge")
        else:
            ip("-n", self._switch, "link", "add", host, "type", "veth", "peer", "eth0", "netns", namespace)
            ip("-n", self._switch, "link", "set", host, "master", "eth0", "up")
        ip("-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
        ip("-n", namespace, "link", "set", "eth0", "up")
        ip("-n", namespace, "link", "set", "lo", "up")

    def _write_programs(self):
        folder = shlex.quote(str(self._folder))
        # `ip netns exec` gives the command mounts of its own.
        settle = 'mount --bind "$0" /etc/hosts && hostname "$1" && shift && exec "$@"'
        write_program(
            self._folder / "enter",
            f"""exec ip netns exec "{PREFIX}-$1" unshare --uts sh -c '{settle}' {folder}/hosts "$@" """,
        )
        # As with ssh, the far side has a bare environment, and no signal from this side reaches it.
        write_program(
            self._folder / "remote-shell",
            f"""host=$1
                shift
                if [ -e {folder}/"cut-$host" ]; then
                  echo "connect to host $host: No route to host" >&2
                  exit 255
                fi
                cd / && exec setsid --fork --wait env -i PATH="$PATH" HOME="$HOME" \\
                  {folder}/enter "$host" sh -c "$*" """,
        )
