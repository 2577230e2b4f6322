#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

// How a run differs from `embedding`: forward, backward and SGD on ten full tables.
enum class EmbeddingCase : std::uint8_t {
  plain,
  adam,
  bags,     // Of one id each, as a column of rows is.
  filters,  // The count filter and the time evictor.
  hot,      // One id fills half the batch.
  cached,   // Tables ten times their caches.
  lru,      // Tables at their limit, which must evict in every step.
  stream,   // Over 100 million ids, mostly new, with both filters.
};

BenchmarkResult time_embedding_step(Context& context, EmbeddingCase which);

// Distinct ids in one large table, with their rows copied out.
BenchmarkResult time_table_find(Context& context);
BenchmarkResult time_table_insert(Context& context);

}  // namespace shoal
