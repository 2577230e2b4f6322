// Reads files of rows as a job does, on all ranks of the test.
#pragma once

#include "shoal/io/stream/row_stream.h"
#include "support/world.h"

namespace shoal::testing {

// All rows in file order, in one batch.
inline RowPlan plan_of(Readers& readers, const std::vector<std::string>& patterns, const RowFormat& format) {
  const auto files = std::make_shared<const RowFiles>(readers, patterns, format);
  const auto finisher =
      std::make_shared<const RowFinisher>(format, files->statistics(readers, files->rows()));
  return {files, finisher, {0, files->rows()}, files->rows()};
}

struct Surveyed {
  RowBlock rows;  // This rank's share, finished.
  std::uint64_t fingerprint = 0;
  std::vector<std::string> warnings;
  Index first_pass_bytes = 0;  // Of all ranks.
};

inline Surveyed read_rows(const std::vector<std::string>& patterns, const RowFormat& format,
                          const ReadSettings& settings = {}) {
  Readers readers(world().all(), settings);
  const RowPlan plan = plan_of(readers, patterns, format);
  Surveyed found{format.empty_block(), plan.files->fingerprint(), plan.files->warnings(),
                 plan.files->first_pass_bytes()};
  world().all().all_reduce(&found.first_pass_bytes, 1, DType::i64, Reduction::sum);
  RowStream(readers, plan, {}, 1).claim().copy_to(found.rows);
  return found;
}

}  // namespace shoal::testing
