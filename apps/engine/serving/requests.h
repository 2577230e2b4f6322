// From the cells of a request to what a scorer takes. A bad cell is an InputError that names its place.
#pragma once

#include "shoal/engine/predictor.h"
#include "shoal/io/events/event_format.h"
#include "shoal/io/parquet/columnar_data.h"

namespace shoal {

// A raw block.
RowBlock rows_of(const Predictor::Columns& columns, const RowFormat& format);

// Lets Python score columns that have types, and need not be spelt out.
class BatchPredictions {
 public:
  static std::vector<float> score(const Predictor& predictor, std::shared_ptr<const ColumnarData> batch);
};

struct RequestEvents {
  // The candidates are optional.
  RequestEvents(const Predictor::History& history, const Predictor::Columns* offered,
                const RowFormat& features);

  Events events() const { return {words.data(), count_of(words) / width, width}; }

  Id user = 0;
  Index width = 0;
  std::vector<std::int64_t> words;
  Index candidates = 0;
  std::int64_t time = 0;
};

}  // namespace shoal
