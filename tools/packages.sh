# shellcheck shell=bash disable=SC2034  # ./dev reads the lists.
# What each ./dev command needs, and how it is installed.

debian_build=(g++ cmake ninja-build pkg-config ccache mold libgrpc++-dev protobuf-compiler-grpc
  protobuf-compiler libprotobuf-dev grpc-proto libc-ares-dev libssl-dev zlib1g-dev libre2-dev
  libboost-dev libspdlog-dev libfmt-dev libsqlite3-dev libcli11-dev libtomlplusplus-dev
  nlohmann-json3-dev libmsgpack-cxx-dev libdw-dev libsystemd-dev libncurses-dev libhttp-parser-dev)
debian_unit_tests=(libgtest-dev libgmock-dev librapidcheck-dev)
debian_tests=(python3-pytest python3-pytest-xdist python3-pytest-timeout python3-grpcio
  python3-protobuf faketime mount redis-server nginx systemd iproute2 openssl prometheus zsh fish
  tmux man-db etcd-server etcd-client socat)
debian_wheel=(python3-pip python3-setuptools python3-wheel protobuf-compiler libprotobuf-dev)
debian_lint=(git clang-format clang-tidy shellcheck mypy)
debian_bench=(python3 parallel time task-spooler supervisor etcd-server)
debian_package=(build-essential debhelper dh-python lintian "${debian_wheel[@]}")
debian_slurm=(slurmctld slurmd slurm-client munge)
debian_vm=(debootstrap qemu-system-x86 e2fsprogs)
debian_fuzz=(clang libclang-rt-14-dev "${debian_unit_tests[@]}")

conda_tests=(pytorch-cpu grpcurl py-spy grpcio protobuf)
conda_bench=(pueue)
conda_lint=(buf ruff)
conda_root=${XDG_CACHE_HOME:-$HOME/.cache}/tether

say() { echo "dev: $*" >&2; }

# need_debian PACKAGE...: installs those that are missing.
need_debian() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so nothing is installed. You need the likes of: $*"
    return
  fi
  local installed package missing=() sudo=()
  installed=$(dpkg-query -W -f '<${Package} ${db:Status-Status}>' "$@" 2>/dev/null || true)
  for package; do
    [[ $installed == *"<$package installed>"* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "there is no sudo. As root, run: apt-get install ${missing[*]}"
      exit 1
    fi
    sudo=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update >&2 || say "cannot update the package lists; trying with the old ones"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

# need_conda NAME PACKAGE...: installs those that are missing from conda-forge, into
# $conda_root/NAME. Fails if it cannot.
need_conda() {
  local prefix=$conda_root/$1 package missing=() tool action=create
  shift
  for package; do
    compgen -G "$prefix/conda-meta/$package-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if [[ -d $prefix/conda-meta ]]; then action=install; fi
  for tool in micromamba mamba conda; do
    command -v "$tool" >/dev/null || continue
    say "installing ${missing[*]} into $prefix"
    "$tool" "$action" -q -y -p "$prefix" --override-channels -c conda-forge "${missing[@]}" >&2
    return
  done
  say "cannot install ${missing[*]} from conda-forge: there is no micromamba, mamba or conda in PATH"
  return 1
}
