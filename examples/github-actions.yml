# SPDX-License-Identifier: BSD-3-Clause
# Copy to .github/workflows/, and set the repository variable IBMOCK_URL to ibmock's git URL.
name: RDMA under faults
on: [push, pull_request]
permissions:
  contents: read

jobs:
  faults:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        devices: ["ib,ib", "roce,roce"]
    steps:
      - uses: actions/checkout@v4

      - name: Install packages
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends build-essential autoconf automake pkg-config \
            libibverbs-dev librdmacm-dev libnl-route-3-dev libucx-dev libjansson-dev libxml2-dev

      - name: Install ibmock
        env:
          SOURCE_URL: ${{ vars.IBMOCK_URL }}
        run: |
          git clone --depth 1 "$SOURCE_URL" "$RUNNER_TEMP/ibmock-source"
          cd "$RUNNER_TEMP/ibmock-source"
          autoreconf -i
          ./configure --prefix="$RUNNER_TEMP/ibmock"
          make -j"$(nproc)" install
          echo "$RUNNER_TEMP/ibmock/bin" >>"$GITHUB_PATH"

      # Put your own tests in place of perftest. The step fails if no fault took effect.
      - name: Test at 1% loss with reordering
        env:
          DEVICES: ${{ matrix.devices }}
        run: |
          ibmock run --private --devices "$DEVICES" --drop 1% --reorder 5% --seed "$GITHUB_RUN_NUMBER" \
            --require-faults --record faults.txt -- perftest --pair -t tag_lat -s 16384 -n 1000 -V

      # To repeat a failure: ibmock replay faults.txt -- COMMAND
      - name: Keep the faults of a failed run
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: faults-${{ strategy.job-index }}
          path: faults.txt
