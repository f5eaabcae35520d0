# shellcheck shell=bash disable=SC2034  # ./dev reads the lists.
# What each ./dev command needs, and how it is installed.

debian_build=(g++ cmake ninja-build pkg-config ccache mold libgrpc++-dev protobuf-compiler-grpc
  protobuf-compiler libprotobuf-dev libc-ares-dev libssl-dev zlib1g-dev libre2-dev
  libboost-dev libspdlog-dev libfmt-dev libsqlite3-dev libcli11-dev libtomlplusplus-dev
  nlohmann-json3-dev libmsgpack-cxx-dev libdw-dev libncurses-dev etcd-server)
debian_unit_tests=(libgtest-dev libgmock-dev librapidcheck-dev)
debian_tests=(python3-pytest python3-pytest-xdist python3-pytest-timeout python3-grpcio
  python3-protobuf faketime mount redis-server nginx systemd iproute2 openssl prometheus zsh fish
  tmux man-db etcd-client socat python3-seccomp runsc openmpi-bin libopenmpi-dev parallel)
debian_wheel=(python3-pip python3-setuptools python3-wheel protobuf-compiler libprotobuf-dev)
debian_lint=(git clang-format clang-tidy shellcheck mypy)
debian_bench=(python3 parallel time task-spooler supervisor openmpi-bin
  libopenmpi-dev)
debian_package=(build-essential debhelper dh-python lintian "${debian_wheel[@]}")
debian_dist=(libbz2-dev liblzma-dev "${debian_wheel[@]}")
debian_dist_tests=(git)
debian_slurm=(slurmctld slurmd slurm-client munge)
debian_vm=(debootstrap qemu-system-x86 e2fsprogs)
debian_screenshot=(python3-rich)
debian_fuzz=(clang libclang-rt-14-dev "${debian_unit_tests[@]}")

# In place of Debian's packages, for a user who cannot install those. gRPC is of the same release as
# theirs: 1.83 no longer tells the daemon on which descriptor a call came.
conda_build=(cxx-compiler cmake ninja pkg-config ccache libgrpc=1.51 libprotobuf re2 zlib
  libboost-headers "spdlog>=1.15" fmt libsqlite cli11 tomlplusplus nlohmann_json msgpack-cxx elfutils
  liblzma-devel ncurses gtest gmock rapidcheck python pip setuptools wheel pytest pytest-xdist pytest-timeout
  grpcio protobuf etcd)
conda_dist=(py-spy etcd rattler-build)
old_glibcs=(2.17 2.28)
conda_tests=(pytorch-cpu lightning accelerate grpcurl py-spy grpcio protobuf)
conda_bench=(pueue)
conda_lint=(buf ruff)
conda_root=${XDG_CACHE_HOME:-$HOME/.cache}/tether

say() { echo "dev: $*" >&2; }

# The first of conda's clients that is in PATH. Fails if there is none.
conda_client() { type -P micromamba || type -P mamba || type -P conda; }

# Prints those of the Debian packages that are not installed.
missing_debian() {
  local installed package
  installed=$(dpkg-query -W -f '<${Package} ${db:Status-Status}>' "$@" 2>/dev/null || true)
  for package; do
    [[ $installed == *"<$package installed>"* ]] || echo "$package"
  done
}

# Prints where the compiler and the libraries come from: debian, conda, or host for whatever is
# there already.
choose_toolchain() {
  if command -v dpkg-query >/dev/null && {
    ((EUID == 0)) || [[ " $(id -Gn) " == *" sudo "* || -z $(missing_debian "${debian_build[@]}") ]]
  }; then
    echo debian
  elif conda_client >/dev/null; then
    echo conda
  elif command -v dpkg-query >/dev/null; then
    echo debian
  else
    echo host
  fi
}
toolchain=${TETHER_TOOLCHAIN:-$(choose_toolchain)}

# install_debian PACKAGE...: without starting or enabling the services that they bring, since the
# tests start servers of their own. Needs root.
install_debian() (
  work=$(mktemp -d -t tether-apt.XXXXXX)
  trap 'rm -rf "$work"' EXIT
  # A package's scripts find these in PATH, and call them to enable and start its services.
  for helper in deb-systemd-helper deb-systemd-invoke invoke-rc.d update-rc.d; do
    ln -s /bin/true "$work/$helper"
  done
  export DEBIAN_FRONTEND=noninteractive
  apt=(apt-get -qq -o DPkg::Lock::Timeout=300 -o "DPkg::Path=$work:/usr/sbin:/usr/bin:/sbin:/bin")
  "${apt[@]}" update || echo "dev: cannot update the package lists; trying with the old ones"
  "${apt[@]}" install -y --no-install-recommends "$@"
)

# need_debian PACKAGE...: installs those that are missing, if the toolchain is Debian's.
need_debian() {
  case $toolchain in
    debian) ;;
    conda) return ;;
    *)
      say "this is not Debian, so nothing is installed. You need the likes of: $*"
      return
      ;;
  esac
  local missing
  mapfile -t missing < <(missing_debian "$@")
  ((${#missing[@]} > 0)) || return 0

  if ((EUID == 0)); then
    say "installing ${missing[*]}"
    install_debian "${missing[@]}" >&2
  elif command -v sudo >/dev/null; then
    say "installing ${missing[*]} with sudo. Without root, set TETHER_TOOLCHAIN=conda."
    sudo bash -c "$(declare -f install_debian)"'; install_debian "$@"' dev "${missing[@]}" >&2
  else
    say "there is no sudo. Set TETHER_TOOLCHAIN=conda, or as root run: apt-get install ${missing[*]}"
    exit 1
  fi
}

# need_conda NAME PACKAGE...: installs those that are missing from conda-forge, into
# $conda_root/NAME. Fails if it cannot.
need_conda() {
  local prefix=$conda_root/$1 package missing=() tool action=create
  shift
  for package; do
    compgen -G "$prefix/conda-meta/${package%%[=>]*}-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if [[ -d $prefix/conda-meta ]]; then action=install; fi
  if ! tool=$(conda_client); then
    say "cannot install ${missing[*]} from conda-forge: there is no micromamba, mamba or conda in PATH"
    return 1
  fi
  say "installing ${missing[*]} into $prefix"
  "$tool" "$action" -q -y -p "$prefix" --override-channels -c conda-forge "${missing[@]}" >&2
}
