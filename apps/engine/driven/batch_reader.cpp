#include "shoal/engine/driven/batch_reader.h"

#include <algorithm>

#include "shoal/comm/lists.h"
#include "shoal/comm/rank_texts.h"
#include "shoal/engine/data_course.h"

namespace shoal {
namespace {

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
    has_trained_ = saved && saved->step > 0;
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
  if (use == Use::train && !has_trained_ && sum_over(context_.ranks(), rows.rows) > 0) {
    learn_moments(rows);
    learn_precedents(notes);
    has_trained_ = true;
  }
  collectively(context_.ranks(), [&] { finisher_->finish(rows); });
  return rows;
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
  state.sums.insert(moments_.begin(), moments_.end());
  state.counters.insert(precedents_.begin(), precedents_.end());
}

}  // namespace shoal
