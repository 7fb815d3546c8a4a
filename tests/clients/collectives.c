// SPDX-License-Identifier: BSD-3-Clause
/* Allreduce and alltoall from one word to rendezvous sizes, with every word checked. */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>

#define MAX_RANKS 16
#define MAX_WORDS 16384
#define ROUNDS 2

static uint64_t sent[MAX_RANKS * MAX_WORDS], received[MAX_RANKS * MAX_WORDS];
static int rank, ranks, step;

static uint64_t word(int from, int to, int index)
{
	uint64_t mixed = (((uint64_t)step * MAX_RANKS + from) * MAX_RANKS + to) * MAX_WORDS + index + 1;

	mixed *= 0x9e3779b97f4a7c15;
	return mixed ^ mixed >> 32;
}

static void expect(const char *operation, int index, uint64_t wanted)
{
	if (received[index] == wanted)
		return;
	fprintf(stderr, "rank %d, step %d: word %d of %s is %#" PRIx64 ", not %#" PRIx64 "\n", rank, step,
		index, operation, received[index], wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void allreduce(int words)
{
	for (int i = 0; i < words; i++)
		sent[i] = word(rank, 0, i);
	MPI_Allreduce(sent, received, words, MPI_UINT64_T, MPI_BXOR, MPI_COMM_WORLD);
	for (int i = 0; i < words; i++) {
		uint64_t all = 0;

		for (int from = 0; from < ranks; from++)
			all ^= word(from, 0, i);
		expect("allreduce", i, all);
	}
}

static void alltoall(int words)
{
	for (int i = 0; i < ranks * words; i++)
		sent[i] = word(rank, i / words, i % words);
	MPI_Alltoall(sent, words, MPI_UINT64_T, received, words, MPI_UINT64_T, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * words; i++)
		expect("alltoall", i, word(i / words, rank, i % words));
}

int main(int argc, char **argv)
{
	uint64_t exchanged = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks > MAX_RANKS) {
		fprintf(stderr, "at most %d ranks\n", MAX_RANKS);
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
	for (int round = 0; round < ROUNDS; round++) {
		for (int words = 1; words <= MAX_WORDS; words *= 4, step++) {
			allreduce(words);
			alltoall(words);
			exchanged += sizeof(uint64_t) * words * ranks * (ranks - 1);
		}
	}
	MPI_Finalize();
	if (rank == 0)
		printf("%d ranks agree; alltoall moved %" PRIu64 " bytes between them\n", ranks, exchanged);
	return 0;
}
