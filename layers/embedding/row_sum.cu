#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_panel.h"
#include "shoal/layers/embedding/row_sum.h"

namespace shoal {
namespace {

// Aligned chunks of the order that lie within one key are summed first, by any thread.
constexpr Index kChunk = 256;
constexpr Index kTermsAhead = 8;
constexpr Index kKeysAhead = 4;
constexpr Index kKeyGrain = 128;

SHOAL_HOST_DEVICE void add_terms(const RowSum& job, Index begin, Index end, RowPanel& panel) {
  for (Index i = begin; i < end; ++i) {
    if (i + kTermsAhead < job.groups.positions) {
      prefetch_row(job.term(job.groups.order[i + kTermsAhead]).row, job.terms.pitch);
    }
    const Term term = job.term(job.groups.order[i]);
    panel.add(job.terms, term.row, term.weight);
  }
}

struct SumChunks {
  RowSum job;
  Rows chunk_sums;

  SHOAL_HOST_DEVICE void operator()(Index chunk, Lanes lanes) const {
    if (!job.groups.is_one_key(chunk * kChunk, (chunk + 1) * kChunk)) {
      return;
    }
    for (Index left = 0; left < job.terms.width; left += RowPanel::kWidth) {
      RowPanel panel(left, job.terms.width, lanes);
      add_terms(job, chunk * kChunk, (chunk + 1) * kChunk, panel);
      panel.store(chunk_sums, chunk);
    }
  }
};

struct SumKeys {
  RowSum job;
  Rows chunk_sums;
  Rows scratch;  // For a sum on its way to the update: a row for each key on a GPU, and each thread on a CPU.

  SHOAL_HOST_DEVICE void add_key(Index key, RowPanel& panel) const {
    const Segments::Range range = job.groups.ranges[key];
    const Index first_chunk = ceil_div(range.begin, kChunk);
    const Index end_chunk = range.end / kChunk;
    if (job.base != nullptr) {
      panel.add(chunk_sums,
                reinterpret_cast<std::byte*>(const_cast<float*>(job.base) + key * job.terms.width), 1);
    }
    if (first_chunk >= end_chunk) {
      add_terms(job, range.begin, range.end, panel);
      return;
    }
    add_terms(job, range.begin, first_chunk * kChunk, panel);
    add_terms(job, end_chunk * kChunk, range.end, panel);
    for (Index chunk = first_chunk; chunk < end_chunk; ++chunk) {
      panel.add(chunk_sums, chunk_sums.at(chunk), 1);
    }
  }

  SHOAL_HOST_DEVICE void foresee(Index key) const {
    if (key >= *job.live || job.places[key] == kNone) {
      return;
    }
    const RowArrays& arrays = job.update.arrays;
    prefetch_row(arrays.weights.at(job.places[key]), arrays.weights.pitch);
    for (const float* state : {arrays.first, arrays.second}) {
      if (state != nullptr) {
        prefetch_row(state + arrays.state_offset(job.places[key]), arrays.state_width * Index{sizeof(float)});
      }
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index key, Lanes lanes) const {
    if (key >= *job.live) {
      return;
    }
    const bool has_row = job.places == nullptr || job.places[key] != kNone;
    const bool updates = job.update.present();
    if (updates && !has_row) {
      return;
    }
#ifdef __CUDA_ARCH__
    const Index row = key;
#else
    const Index row = updates ? thread_number() : key;
#endif
    for (Index left = 0; left < job.terms.width; left += RowPanel::kWidth) {
      RowPanel panel(left, job.terms.width, lanes);
      if (has_row) {
        add_key(key, panel);
      }
      panel.store(updates ? scratch : job.out, row);
    }
    if (updates) {
      foresee(key + kKeysAhead);
      job.update(key, job.places[key], reinterpret_cast<const float*>(scratch.at(row)), 1, lanes);
    }
  }
};

struct UpdateRows {
  RowUpdate update;
  Rows gradients;
  const std::int32_t* live;
  const std::int32_t* places;
  ClipFactor clip;

  SHOAL_HOST_DEVICE void operator()(Index key, Lanes lanes) const {
    if (key < *live && places[key] != kNone) {
      update(key, places[key], reinterpret_cast<const float*>(gradients.at(key)), clip(), lanes);
    }
  }
};

// Rows of fp32 that share no cache line, as different threads write them.
Rows spaced_rows(std::byte* data, Index width) {
  Rows rows = Rows::packed(data, width, DType::f32);
  rows.pitch = static_cast<std::int32_t>(round_up(rows.pitch, 128));
  return rows;
}

}  // namespace

void sum_rows(Device& device, std::span<const RowSum> sums, [[maybe_unused]] bool tuned) {
#if SHOAL_HAS_CUDA
  if (device.is_cuda() && tuned) {
    detail::sum_rows_cuda(device, sums);
    return;
  }
#endif
  const auto rows_needed = [&](const RowSum& job) {
    const Index scratch_rows = device.is_cuda() ? job.capacity : device.threads();
    return job.groups.positions / kChunk + (job.update.present() ? scratch_rows : 0);
  };
  Index bytes = 0;
  for (const RowSum& job : sums) {
    bytes += rows_needed(job) * spaced_rows(nullptr, job.terms.width).pitch;
  }
  auto* memory = static_cast<std::byte*>(device.workspace(bytes));
  Parts<SumChunks> chunks;
  Parts<SumKeys> keys;
  for (const RowSum& job : sums) {
    const Rows rows = spaced_rows(memory, job.terms.width);
    chunks.add(job.groups.positions / kChunk, {job, rows});
    keys.add(job.capacity, {job, rows, rows.from(job.groups.positions / kChunk)});
    memory = rows.at(rows_needed(job));
  }
  for_rows(device, chunks, 1);
  for_rows(device, keys, kKeyGrain);
}

void update_rows(Device& device, std::span<const RowSum> sums, const ClipFactor& clip) {
  Parts<UpdateRows> parts;
  for (const RowSum& job : sums) {
    parts.add(job.capacity, {job.update, job.out, job.live, job.places, clip});
  }
  for_rows(device, parts, kKeyGrain);
}

}  // namespace shoal
