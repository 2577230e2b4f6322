// `shoal predict`.
#pragma once

#include "shoal/engine/context.h"
#include "shoal/engine/serving/served_model.h"
#include "shoal/io/result_writer.h"

namespace shoal {

struct PredictRequest {
  std::filesystem::path model;
  std::vector<std::string> data;
  std::vector<std::string> assignments;
  std::vector<std::string> columns;  // To copy.
  std::optional<Index> top;
  std::vector<std::string> items;  // For two towers.
  std::optional<std::string> time;
  std::filesystem::path out;
  bool verbatim = false;
  Index cache_rows = 0;
};

// Collective. Every rank loads the whole model and scores some of the data, and the first writes the results.
void predict(Communicator& ranks, Device& device, const PredictRequest& request);

// What the two kinds of data share.
struct Prediction {
  Communicator& ranks;
  Context& alone;
  const PredictRequest& request;
  const ServedModel& model;

  // A lone number is the "score". Others go by the names of their outputs.
  static std::vector<ResultColumn> score_columns(const Program& program, const std::vector<Index>& widths);
  // What retrieval has in their place.
  static std::vector<ResultColumn> item_columns();
  // For the end of a format.
  static ColumnSpec text_column(const std::string& from, const std::string& flag);

  // Collective, and null on all but the first rank. The copied columns stand between `before` and `after`.
  std::unique_ptr<ResultWriter> open(std::vector<ResultColumn> before, const std::vector<std::string>& copied,
                                     const std::vector<ResultColumn>& after) const;
  void warn(const std::vector<std::string>& warnings) const;
};

void predict_rows(const Prediction& prediction);
void predict_events(const Prediction& prediction);

}  // namespace shoal
