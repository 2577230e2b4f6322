// Files shaped like Criteo's click logs: a label, 13 counts and 26 categories of 8 hex digits, with gaps.
#pragma once

#include <optional>
#include <string>

#include "shoal/framework/base.h"

namespace shoal {

constexpr int kCriteoCounts = 13;
constexpr int kCriteoColumns = 40;

// Columns count from 0. Nothing stands for an empty cell.
std::optional<std::int64_t> criteo_cell(Index row, int column);
std::string criteo_text(Index row, int column);

void write_criteo_tsv(const std::string& path, Index rows);
// With integers for the categories, and Snappy.
void write_criteo_parquet(const std::string& path, Index rows, Index group_rows);

}  // namespace shoal
