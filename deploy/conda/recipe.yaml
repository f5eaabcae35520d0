# Packs what `./dev dist` has built, so it compiles nothing. tools/dist.sh sets the variables.
# The Python client is a package of its own, so that the programs fit into an environment with any
# Python, or none.
context:
  version: ${{ env.get("TETHER_DIST_VERSION") }}

recipe:
  name: tether
  version: ${{ version }}

source:
  path: ${{ env.get("TETHER_DIST_TREE") }}
  use_gitignore: false

outputs:
  - package:
      name: tether
    build:
      script: cp -a bin libexec share "$PREFIX"
      dynamic_linking:
        binary_relocation: false
    requirements:
      run:
        - __glibc >=2.17
    about:
      summary: A task supervisor for Linux, whose groups start together and end together

  - package:
      name: python-tether
    build:
      noarch: python
      script: python -m pip install --no-index --no-deps share/tether/*.whl
    requirements:
      host:
        - python >=3.11
        - pip
      run:
        - python >=3.11
        - grpcio >=1.51
        - protobuf >=4.21
        - tether ==${{ version }}
    about:
      summary: The Python client of the tether task supervisor
