#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_gather.h"
#include "shoal/layers/embedding/row_panel.h"

namespace shoal {
namespace {

constexpr Index kLookAhead = 8;
constexpr Index kGrain = 512;

struct Gather {
  RowGather job;

  SHOAL_HOST_DEVICE void foresee(Index position, Index end) const {
    const std::int32_t row = position + kLookAhead < end ? job.row_of(position + kLookAhead) : kNone;
    if (row != kNone) {
      prefetch_row(job.from.at(row), job.from.pitch);
    }
  }

  SHOAL_HOST_DEVICE void copy(Index r, Lanes lanes) const {
    if (job.is_written(r)) {
      return;
    }
    foresee(r, job.count);
    const std::int32_t row = job.row_of(r);
    job.to.with_elements(job.to.at(r), [&](auto* to) {
      if (row == kNone) {
        lanes.each(job.to.width, [&](Index c) { to[c] = 0; });
        return;
      }
      job.from.with_elements(job.from.at(row), [&](const auto* from) {
        lanes.each(job.to.width, [&](Index c) { narrow(widen(from[c]), to[c]); });
      });
    });
  }

  SHOAL_HOST_DEVICE void pool(Index r, Lanes lanes) const {
    const Index begin = job.offsets[r];
    const Index end = job.offsets[r + 1];
    for (Index left = 0; left < job.to.width; left += RowPanel::kWidth) {
      RowPanel panel(left, job.to.width, lanes);
      for (Index p = begin; p < end; ++p) {
        foresee(p, job.offsets[job.count]);
        if (const std::int32_t row = job.row_of(p); row != kNone) {
          panel.add(job.from, job.from.at(row), job.weights != nullptr ? job.weights[p] : 1);
        }
      }
      panel.store(job.to, r, job.mean && end > begin ? 1 / static_cast<float>(end - begin) : 1);
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    job.offsets == nullptr ? copy(r, lanes) : pool(r, lanes);
  }
};

}  // namespace

void gather_rows(Device& device, std::span<const RowGather> gathers, [[maybe_unused]] bool tuned) {
#if SHOAL_HAS_CUDA
  if (device.is_cuda() && tuned) {
    detail::gather_rows_cuda(device, gathers);
    return;
  }
#endif
  Parts<Gather> parts;
  for (const RowGather& gather : gathers) {
    parts.add(gather.count, {gather});
  }
  for_rows(device, parts, kGrain);
}

}  // namespace shoal
