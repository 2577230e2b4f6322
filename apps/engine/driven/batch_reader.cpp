#include "shoal/engine/driven/batch_reader.h"

#include <algorithm>
#include <cmath>

#include "shoal/comm/lists.h"
#include "shoal/comm/rank_texts.h"
#include "shoal/engine/data_course.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

// Among a run's counters.
constexpr const char* kLacksMoments = "lacks_moments";

bool is_for_losses(const ColumnSpec& spec) {
  return spec.is_decoded() && (spec.type == ColumnSpec::Type::label || spec.type == ColumnSpec::Type::weight);
}

RowFormat without_labels(RowFormat format) {
  // A row that is left out would put the scores beside other rows.
  format.skips_bad_rows = false;
  for (ColumnSpec& spec : format.columns) {
    if (is_for_losses(spec)) {
      spec.from.clear();
    }
  }
  return format;
}

}  // namespace

BatchReader::BatchReader(Context& context, const RowFormat& format, const std::optional<RunState>& saved)
    : context_(context), format_(format), without_labels_(without_labels(format)) {
  collectively(context.ranks(), [&] {
    sides_ = std::make_shared<const std::vector<SideTable>>(read_side_tables(format));
    has_learnt_ = saved && !saved->counters.contains(kLacksMoments);
    precedents_ = saved ? precedents_in(*saved) : Precedents();
    use_moments(saved ? moments_among(saved->sums) : sums_of(format, NumberStatistics(format)));
  });
  for (const SideTable& side : *sides_) {
    context.warn(side.warnings());
  }
}

void BatchReader::use_moments(const Sums& moments) {
  moments_ = moments;
  finisher_.emplace(format_, [this](const ColumnSpec& spec) { return moments_in(moments_, spec); }, sides_);
}

RowBlock BatchReader::decode(std::shared_ptr<const ColumnarData> batch, Use use, RowNotes& notes) const {
  DecodedBatch decoded =
      decode_batch(std::move(batch), use == Use::predict ? without_labels_ : format_, precedents_);
  notes = std::move(decoded.notes);
  for (std::size_t c = 0; use == Use::predict && c < format_.columns.size(); ++c) {
    if (is_for_losses(format_.columns[c])) {
      decoded.rows.columns[c].width = 1;
      decoded.rows.columns[c].numbers.assign(decoded.rows.rows, 1);
    }
  }
  return std::move(decoded.rows);
}

RowBlock BatchReader::read(std::shared_ptr<const ColumnarData> batch, Use use) {
  RowBlock rows;
  RowNotes notes;
  collectively(context_.ranks(), [&] { rows = decode(std::move(batch), use, notes); });
  warn_once(notes);
  if (use <= Use::train && !has_learnt_ && sum_over(context_.ranks(), rows.rows) > 0) {
    if (use == Use::train) {
      require_variety(rows);
    }
    learn_moments(rows);
    learn_precedents(notes);
    has_learnt_ = true;
  }
  collectively(context_.ranks(), [&] { finisher_->finish(rows); });
  return rows;
}

// A constant gets the deviation 1, which later batches of large numbers would make a ruin of.
void BatchReader::require_variety(const RowBlock& raw) const {
  for (std::size_t c = 0; c < format_.columns.size(); ++c) {
    const ColumnSpec& spec = format_.columns[c];
    const RowColumn& column = raw.columns[c];
    if (!spec.standardize || !spec.is_decoded() || spec.constant) {
      continue;
    }
    // For each source, the highest value and the highest negated one.
    std::vector<float> highest(2 * column.width, -std::numeric_limits<float>::infinity());
    for (Index cell = 0; cell < count_of(column.numbers); ++cell) {
      const float value = std::isnan(column.numbers[cell]) ? spec.default_value : column.numbers[cell];
      float* ends = &highest[2 * (cell % column.width)];
      ends[0] = std::max(ends[0], value);
      ends[1] = std::max(ends[1], -value);
    }
    context_.ranks().all_reduce(highest.data(), count_of(highest), DType::f32, Reduction::max);
    for (Index source = 0; source < column.width; ++source) {
      require(highest[2 * source] != -highest[2 * source + 1],
              "{}: column {} has one value throughout the first batch, which gives no deviation; make the "
              "model with a `sample` of typical rows",
              spec.job_key("standardize"), excerpt(spec.from[source]));
    }
  }
}

void BatchReader::learn_moments(const RowBlock& raw) {
  NumberStatistics mine(format_);
  mine.add(format_, raw);
  NumberStatistics all(format_);
  for (const std::string& theirs : gather_texts(context_.ranks(), mine.serialized())) {
    all.merge(NumberStatistics::from_serialized(theirs));
  }
  all.merge(statistics_of(*sides_));
  use_moments(sums_of(format_, all));
}

void BatchReader::learn_precedents(const RowNotes& notes) {
  RowNotes all;
  for (const std::string& theirs : gather_texts(context_.ranks(), notes.serialized())) {
    all.merge(RowNotes::from_serialized(theirs));
  }
  precedents_ = all.precedents();
}

// Each rank speaks of its own rows.
void BatchReader::warn_once(const RowNotes& notes) {
  std::map<std::string, std::string> warnings = notes.oddities;
  if (notes.skipped_rows > 0) {
    warnings[""] = fmt::format("skipping bad rows; the first: {}", notes.first_skipped);
  }
  for (const auto& [subject, warning] : warnings) {
    if (warned_of_.insert(subject).second) {
      fmt::print(stderr, "shoal: warning: {}\n", warning);
    }
  }
}

void BatchReader::save(RunState& state) const {
  if (!has_learnt_) {
    state.counters[kLacksMoments] = 1;
  }
  state.sums.insert(moments_.begin(), moments_.end());
  state.counters.insert(precedents_.begin(), precedents_.end());
}

}  // namespace shoal
