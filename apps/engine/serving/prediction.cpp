#include "shoal/engine/serving/prediction.h"

#include <algorithm>

#include "shoal/io/file_patterns.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

void check_files(const PredictRequest& request, const Description& description) {
  std::vector<std::string> patterns = request.data;
  patterns.insert(patterns.end(), request.items.begin(), request.items.end());
  std::vector<std::string> files = expand_file_patterns(patterns);
  std::error_code ignored;
  for (const std::string& file : files) {
    require(std::filesystem::is_regular_file(file, ignored),
            "{}: the data are read twice, so they must be in a file, not a pipe", printable(file));
  }
  const Program program = description.program_for(description.outputs());
  for (const SideSpec& side : program.format().sides) {
    std::ranges::copy(side.stored ? std::vector<std::string>() : expand_file_patterns(side.files),
                      std::back_inserter(files));
  }
  for (const std::string& file : files) {
    require(!std::filesystem::equivalent(file, request.out, ignored),
            "--out: {} is an input, and would be lost", printable(file));
  }
  require(!std::filesystem::is_regular_file(request.out, ignored) || !starts_like_hdf5(request.out),
          "--out: {} is a model or part of a checkpoint, and would be lost", printable(request.out.string()));
}

}  // namespace

std::vector<ResultColumn> Prediction::score_columns(const Program& program,
                                                    const std::vector<Index>& widths) {
  if (widths == std::vector<Index>{1}) {
    return {{"score", ResultColumn::Type::real}};
  }
  std::vector<ResultColumn> columns;
  for (std::size_t output = 0; output < widths.size(); ++output) {
    const std::string& name = program.outputs[output].name;
    for (Index column = 1; column <= widths[output]; ++column) {
      columns.push_back(
          {widths[output] == 1 ? name : fmt::format("{}.{}", name, column), ResultColumn::Type::real});
    }
  }
  return columns;
}

std::vector<ResultColumn> Prediction::item_columns() {
  return {{"rank", ResultColumn::Type::integer}, {"item"}, {"score", ResultColumn::Type::real}};
}

ColumnSpec Prediction::text_column(const std::string& from, const std::string& flag) {
  require(!from.empty(), "{}: expected a column's name or number", flag);
  return {.name = flag + " " + from, .type = ColumnSpec::Type::text, .from = {from}, .from_key = flag};
}

std::unique_ptr<ResultWriter> Prediction::open(std::vector<ResultColumn> before,
                                               const std::vector<std::string>& copied,
                                               const std::vector<ResultColumn>& after) const {
  std::ranges::transform(copied, std::back_inserter(before),
                         [](const std::string& name) { return ResultColumn{name}; });
  before.insert(before.end(), after.begin(), after.end());
  for (const std::string& name : copied) {
    require(std::ranges::count(before, name, &ResultColumn::name) == 1,
            "--columns: the results would have two columns named {}; give this one by its number",
            excerpt(name));
  }
  std::unique_ptr<ResultWriter> writer;
  on_first_rank(ranks, [&] { writer = open_results(request.out, before, request.verbatim); });
  return writer;
}

void Prediction::warn(const std::vector<std::string>& warnings) const {
  if (ranks.rank() == 0) {
    alone.warn(warnings);
  }
}

void predict(Communicator& ranks, Device& device, const PredictRequest& request) {
  std::unique_ptr<ServedModel> model;
  collectively(ranks, [&] {
    model = std::make_unique<ServedModel>(device, request.model, request.assignments, request.cache_rows);
  });
  on_first_rank(ranks, [&] { check_files(request, model->description()); });
  const std::unique_ptr<Communicator> solo = make_solo_communicator();
  Context alone(*solo, device);
  const Prediction prediction{ranks, alone, request, *model};
  model->description().job().data.rows ? predict_rows(prediction) : predict_events(prediction);
}

}  // namespace shoal
