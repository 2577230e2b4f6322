#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "shoal/comm/lists.h"
#include "shoal/engine/row_data.h"
#include "shoal/engine/serving/prediction.h"
#include "shoal/engine/serving/row_chunks.h"
#include "shoal/engine/serving/row_scorer.h"
#include "shoal/engine/serving/top_items.h"
#include "shoal/io/loose_cells.h"
#include "shoal/io/packed_text.h"

namespace shoal {
namespace {

using Chunk = RowChunks::Chunk;

// A program, and files to run it on.
class RowPass {
 public:
  using Take = std::function<void(const Chunk&, const Tensor& results)>;

  // Collective. It checks every row.
  RowPass(const Prediction& prediction, Readers& readers, Program program,
          const std::vector<std::string>& patterns, const std::vector<ColumnSpec>& texts)
      : prediction_(prediction), readers_(readers), program_(std::move(program)) {
    const Description& description = prediction.model.description();
    collectively(prediction.ranks, [&] {
      finisher_ = finisher_of(program_, description);
      scorer_ = std::make_unique<RowScorer>(prediction.alone, program_, prediction.model);
    });
    RowFormat format = program_.format();
    format.columns.insert(format.columns.end(), texts.begin(), texts.end());
    files_ = std::make_unique<RowFiles>(readers, patterns, format, description.state().counters);
    prediction.warn(files_->warnings());
  }

  std::vector<ResultColumn> score_columns() const {
    return Prediction::score_columns(program_, scorer_->output_widths());
  }

  // Collective. `take` gets this rank's chunks, or all, and must not communicate; `end_round` may.
  void run(bool is_shared, const Take& take, const std::function<void()>& end_round = {}) {
    Communicator& ranks = prediction_.ranks;
    RowChunks chunks(readers_, *files_, *finisher_, chunk_rows(), is_shared ? ranks.size() : 1,
                     is_shared ? ranks.rank() : 0);
    Chunk ahead;
    const Batch* batch_ahead = nullptr;
    const auto advance = [&] {
      ahead = chunks.next();
      batch_ahead = ahead.rows.rows > 0 ? &scorer_->pack(ahead.rows) : nullptr;
    };
    collectively(ranks, advance);
    for (Index round = 0; round < chunks.rounds(); ++round) {
      collectively(ranks, [&] {
        const Chunk chunk = std::move(ahead);
        const Batch* batch = batch_ahead;
        advance();
        if (batch != nullptr && round == 0) {
          prediction_.warn(scorer_->warn_of_unknown_ids(*batch));
        }
        if (batch != nullptr) {
          take(chunk, scorer_->score(*batch, batch_ahead));
        }
      });
      if (end_round) {
        end_round();
      }
    }
  }

 private:
  // The job's usual size suits its training, and is often small.
  Index chunk_rows() const {
    constexpr Index kUsualRows = 4096;
    return Options(program_.job.options).table("eval").has("batch_size") ? program_.job.eval.batch_size
                                                                         : kUsualRows;
  }

  const Prediction& prediction_;
  Readers& readers_;
  Program program_;
  std::unique_ptr<RowFinisher> finisher_;
  std::unique_ptr<RowScorer> scorer_;
  std::unique_ptr<RowFiles> files_;
};

// Cells on their way to the first rank, which writes those of each round in the order of the ranks.
class Outbox {
 public:
  Outbox(const Prediction& prediction, const std::vector<ResultColumn>& before,
         const std::vector<ResultColumn>& after)
      : prediction_(prediction),
        writer_(prediction.open(before, prediction.request.columns, after)),
        width_(before.size() + prediction.request.columns.size() + after.size()) {}

  void add(std::string_view cell) { pack(packed_, cell); }

  void add_copies(const Chunk& chunk, Index row) {
    for (const RowColumn& column : chunk.texts) {
      add(text_at(column, row));
    }
  }

  // Collective, as is the next.
  void deliver() {
    std::vector<std::span<const char>> outgoing(prediction_.ranks.size());
    outgoing.front() = packed_;
    const std::vector<std::vector<char>> incoming = exchange_lists(prediction_.ranks, outgoing);
    packed_.clear();
    on_first_rank(prediction_.ranks, [&] {
      std::vector<std::string> cells(width_);
      for (const std::vector<char>& list : incoming) {
        for (std::string_view rest(list.data(), list.size()); !rest.empty();) {
          std::ranges::generate(cells, [&] { return unpack_text(rest); });
          writer_->add_row(cells);
        }
      }
    });
  }

  void finish() {
    on_first_rank(prediction_.ranks, [&] { prediction_.warn(writer_->finish()); });
  }

 private:
  const Prediction& prediction_;
  std::unique_ptr<ResultWriter> writer_;
  std::size_t width_;
  std::string packed_;
};

std::vector<ColumnSpec> copied_columns(const PredictRequest& request) {
  std::vector<ColumnSpec> texts;
  std::ranges::transform(request.columns, std::back_inserter(texts),
                         [](const std::string& name) { return Prediction::text_column(name, "--columns"); });
  return texts;
}

void score_each_row(const Prediction& prediction, Readers& readers) {
  const Description& description = prediction.model.description();
  RowPass pass(prediction, readers, description.program_for(description.outputs()), prediction.request.data,
               copied_columns(prediction.request));
  Outbox outbox(prediction, {}, pass.score_columns());
  const auto take = [&](const Chunk& chunk, const Tensor& results) {
    const std::vector<float> scores = read_tensor(prediction.alone.device(), results);
    for (Index row = 0; row < results.rows; ++row) {
      outbox.add_copies(chunk, row);
      for (Index column = 0; column < results.cols; ++column) {
        outbox.add(fmt::to_string(scores[row * results.cols + column]));
      }
    }
  };
  pass.run(true, take, [&] { outbox.deliver(); });
  outbox.finish();
}

// The vector of each distinct item of some files, from its first row. Every rank finds all.
struct Catalogue {
  Catalogue(const Prediction& prediction, Readers& readers, const ModelOutput& towers)
      : vectors(prediction.alone.device()) {
    const PredictRequest& request = prediction.request;
    const Program program = prediction.model.description().program_for(
        {{towers.name, ModelOutput::Kind::value, {towers.inputs[1]}}}, {towers.items});
    const std::vector<ColumnSpec>& columns = program.format().columns;
    const auto item = std::ranges::find(columns, towers.items, &ColumnSpec::name);
    require(item != columns.end() && item->is_decoded() && !item->constant,
            "--top: the item '{}' is no column of the files", towers.items);
    std::unordered_set<Id> known;
    std::vector<float> values;
    Index width = 0;
    const auto take = [&](const Chunk& chunk, const Tensor& results) {
      const std::vector<float> found = read_tensor(prediction.alone.device(), results);
      const RowColumn& ids = chunk.rows.columns[item - columns.begin()];
      width = results.cols;
      for (Index row = 0; row < results.rows; ++row) {
        if (ids.offsets[row] < ids.offsets[row + 1] && known.insert(ids.ids[ids.offsets[row]]).second) {
          names.push_back(text_at(chunk.texts.front(), row));
          values.insert(values.end(), found.begin() + row * width, found.begin() + (row + 1) * width);
        }
      }
    };
    RowPass(prediction, readers, program, request.items.empty() ? request.data : request.items,
            {Prediction::text_column(item->from.front(), item->job_key("from"))})
        .run(false, take);
    collectively(prediction.ranks, [&] {
      write_tensor(prediction.alone.device(), vectors.resize(count_of(names), width), values);
    });
  }

  std::vector<std::string> names;
  TensorBuffer vectors;
};

void retrieve_for_each_row(const Prediction& prediction, Readers& readers, Index count) {
  const Description& description = prediction.model.description();
  const auto towers = std::ranges::find(description.outputs(), ModelOutput::Kind::dot, &ModelOutput::kind);
  require(towers != description.outputs().end(),
          "--top: this model scores given rows, and retrieves no items");
  const Catalogue catalogue(prediction, readers, *towers);
  RowPass pass(prediction, readers,
               description.program_for({{towers->name, ModelOutput::Kind::value, {towers->inputs[0]}}}),
               prediction.request.data, copied_columns(prediction.request));
  Outbox outbox(prediction, {{"row", ResultColumn::Type::integer}}, Prediction::item_columns());
  TopItems top(prediction.alone.device());
  const auto take = [&](const Chunk& chunk, const Tensor& queries) {
    const TopItems::Lists lists = top.among(catalogue.vectors.view(), queries, count);
    for (Index row = 0; row < queries.rows; ++row) {
      for (Index rank = 0; rank < count_of(lists[row]); ++rank) {
        outbox.add(std::to_string(chunk.first_row + row + 1));
        outbox.add_copies(chunk, row);
        outbox.add(std::to_string(rank + 1));
        outbox.add(catalogue.names[lists[row][rank].row]);
        outbox.add(fmt::to_string(lists[row][rank].score));
      }
    }
  };
  pass.run(true, take, [&] { outbox.deliver(); });
  outbox.finish();
}

}  // namespace

void predict_rows(const Prediction& prediction) {
  const PredictRequest& request = prediction.request;
  require(!request.time,
          "--time is for models of event logs; this one reads rows, each with its own columns");
  require(request.items.empty() || request.top, "--items needs --top");
  const Job::Data& data = prediction.model.description().job().data;
  const int threads = data.threads > 0 ? data.threads : usual_read_threads(prediction.alone.device());
  Readers readers(prediction.ranks, {threads, data.cache},
                  all_gather(prediction.ranks, prediction.alone.groups().all().nodes().front()));
  request.top ? retrieve_for_each_row(prediction, readers, *request.top)
              : score_each_row(prediction, readers);
}

}  // namespace shoal
