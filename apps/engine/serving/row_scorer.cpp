#include "shoal/engine/serving/row_scorer.h"

#include "shoal/engine/saved_moments.h"
#include "shoal/io/side/side_table.h"

namespace shoal {

std::unique_ptr<RowFinisher> finisher_of(const Program& program, const Description& description) {
  return std::make_unique<RowFinisher>(
      program.format(), [&](const ColumnSpec& spec) { return moments_in(description.state().sums, spec); },
      std::make_shared<const std::vector<SideTable>>(read_side_tables(program.format())));
}

}  // namespace shoal
