#include "layers/table_rig.h"

#include "shoal/engine/saver.h"
#include "shoal/framework/error.h"
#include "shoal/layers/embedding/table_contents.h"
#include "support/table_reader.h"

namespace shoal::testing {
namespace {

// Fills the places that must not be read.
constexpr Id kStrayId = 424'242'424'242;

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

std::vector<double> row_of(const std::vector<float>& values, Index row, Index width) {
  return {values.begin() + row * width, values.begin() + (row + 1) * width};
}

}  // namespace

// This rank's part of a step, on the device.
struct TableRig::Feed {
  struct Column {
    explicit Column(Device& device) : ids(device), offsets(device), occurrences(device), weights(device) {}

    Array<Id> ids;
    Array<std::int32_t> offsets, occurrences;
    Array<float> weights;
  };

  explicit Feed(Device& device) : facts(device), offsets(device) {}

  std::vector<Index> tokens;  // Their numbers in the step.
  Array<StepFacts> facts;
  Array<std::int32_t> offsets;
  std::deque<Column> columns;
  Batch batch;
};

TableRig::TableRig(Device& device, Group& group, TableSetup setup)
    : device_(device),
      group_(group),
      setup_(std::move(setup)),
      source_numbers_(setup_.readers.size()),
      no_dense_gradient_(device, std::vector<float>{0}),
      clipper_(device, setup_.clip),
      embeddings_(device, group, kTableSeed,
                  {setup_.ahead, setup_.ranks_per_node > 0, setup_.ranks_per_node, setup_.tuned}) {
  for (int feed = 0; feed < 3; ++feed) {
    feeds_.push_back(std::make_unique<Feed>(device));
  }
  for (const TableSpec& spec : setup_.tables) {
    embeddings_.add(spec);
  }
  for (int reader = 0; reader < count_of(setup_.readers); ++reader) {
    add_reader(reader);
  }
  // Only the first rank's clock is right.
  embeddings_.shards().set_wall_clock([this] { return wall_time_ + Index{1000} * group_.rank(); });
  metrics_ = std::make_unique<TableMetrics>(embeddings_);
}

TableRig::~TableRig() {
  device_.synchronize();
}

void TableRig::add_reader(int number) {
  const Reader& reader = setup_.readers[number];
  const TensorBuffer* output = &outputs_.emplace_back(device_);
  const TensorBuffer* gradient = &gradients_.emplace_back(device_);
  for (const std::unique_ptr<Feed>& feed : feeds_) {
    feed->columns.emplace_back(device_);
  }
  if (reader.kind != Reader::Kind::source) {
    Feature feature{number, reader.kind != Reader::Kind::single, reader.kind == Reader::Kind::mean};
    feature.output = [output] {
      return output->view();
    };
    feature.gradient = [gradient] {
      return gradient->view();
    };
    lookup(reader.table).add_feature(feature);
    return;
  }
  IdSource source;
  source.count = [this, number](const Batch& batch) {
    return feed_of(batch).columns[number].occurrences.size();
  };
  source.write = [this, number](const Batch& batch, Id* ids, std::int32_t* occurrences) {
    const Feed::Column& column = feed_of(batch).columns[number];
    device_.copy(ids, column.ids.data(), column.occurrences.size() * Index{sizeof(Id)});
    device_.copy(occurrences, column.occurrences.data(), column.occurrences.bytes());
  };
  source_numbers_[number] = lookup(reader.table).add_source(source);
}

const TableRig::Feed& TableRig::feed_of(const Batch& batch) const {
  for (const std::unique_ptr<Feed>& feed : feeds_) {
    if (&feed->batch == &batch) {
      return *feed;
    }
  }
  fail("a source was asked about an unknown batch");
}

void TableRig::fill(Feed& feed, const TableStep& step) {
  Batch& batch = feed.batch;
  batch = {};
  feed.tokens.clear();
  for (Index number = 0; number < count_of(step.tokens); ++number) {
    const Token& token = step.tokens[number];
    if (token.home % group_.size() == group_.rank()) {
      feed.tokens.push_back(number);
      batch.latest_time = std::max(batch.latest_time.value_or(token.time), token.time);
    }
  }
  const Index live = count_of(feed.tokens);
  feed.facts.assign(std::vector<StepFacts>{{step.step, 1}});
  feed.offsets.assign(std::vector<std::int32_t>{0, static_cast<std::int32_t>(live)});
  batch.jagged = {live > 0 ? 1 : 0, live + step.padding, live, feed.offsets.data()};
  batch.facts = feed.facts.data();
  batch.step = step.step;

  for (std::size_t r = 0; r < setup_.readers.size(); ++r) {
    Ask all;
    std::vector<std::int32_t> offsets{0};
    for (const Index token : feed.tokens) {
      const Ask& ask = step.tokens[token].asks[r];
      append(all.ids, ask.ids);
      append(all.weights, ask.weights);
      append(all.occurrences, ask.occurrences);
      offsets.push_back(static_cast<std::int32_t>(all.ids.size()));
    }
    offsets.resize(batch.jagged.tokens + 1, static_cast<std::int32_t>(all.ids.size()));
    all.ids.resize(all.ids.size() + step.padding, kStrayId);
    all.weights.resize(all.ids.size(), NAN);

    Feed::Column& column = feed.columns[r];
    column.ids.assign(all.ids);
    column.offsets.assign(offsets);
    column.occurrences.assign(all.occurrences);
    column.weights.assign(all.weights);
    const Reader& reader = setup_.readers[r];
    const Bags bags{column.offsets.data(), column.ids.data(),
                    reader.weighted ? column.weights.data() : nullptr, column.ids.size()};
    const bool pools = reader.kind == Reader::Kind::sum || reader.kind == Reader::Kind::mean;
    batch.fields.push_back(reader.kind == Reader::Kind::single ? column.ids.data() : nullptr);
    batch.bags.push_back(pools ? bags : Bags{});
  }
}

// The outputs, and the gaps between the gradients' rows, hold NaN.
void TableRig::stage_gradients(const Feed& feed, const TableStep& step) {
  for (std::size_t r = 0; r < setup_.readers.size(); ++r) {
    const Index dim = setup_.tables[setup_.readers[r].table].dim;
    for (TensorBuffer* buffer : {&outputs_[r], &gradients_[r]}) {
      const Tensor tensor = buffer->resize(feed.batch.jagged.tokens, dim, setup_.activations);
      device_.fill(tensor.data, 0xff, tensor.bytes());
    }
    std::vector<float> values;
    for (const Index token : feed.tokens) {
      append(values, step.tokens[token].asks[r].gradient);
    }
    values.resize(feed.batch.jagged.tokens * dim);
    write_tensor(device_, gradients_[r].view(), values);
  }
}

void TableRig::play_sources(const Feed& feed, const TableStep& step, Answers& answers) {
  for (std::size_t r = 0; r < setup_.readers.size(); ++r) {
    if (setup_.readers[r].kind != Reader::Kind::source) {
      continue;
    }
    device_.join(Stream::tables);
    const Lookup& from = lookup(setup_.readers[r].table);
    const Index dim = from.table().spec().dim;
    const Index live = download(device_, from.answer().live, 1).front();
    const std::vector<float> rows = read_tensor(device_, from.answer().rows.slice(0, live));
    std::vector<float> gradients = read_tensor(device_, from.answer().gradients.slice(0, live));
    const std::vector<std::int32_t> presence = from.answer().presence != nullptr
                                                   ? download(device_, from.answer().presence, live)
                                                   : std::vector<std::int32_t>(live);
    const std::vector<std::int32_t> map =
        download(device_, from.answer().row_of[source_numbers_[r]], feed.columns[r].occurrences.size());

    std::size_t position = 0;
    for (const Index token : feed.tokens) {
      const Ask& ask = step.tokens[token].asks[r];
      Answer& answer = answers[token][r];
      answer.values.resize(dim);
      for (std::size_t p = 0; p < ask.ids.size(); ++p) {
        const Index row = map[position++];
        if (row == kNone) {
          continue;
        }
        answer.missing += presence.at(row) == kNone ? 1 : 0;
        for (Index c = 0; c < dim; ++c) {
          answer.values[c] += rows[row * dim + c];
          gradients[row * dim + c] += ask.gradient[c];
        }
      }
    }
    write_tensor(device_, from.answer().gradients.slice(0, live), gradients);
  }
}

void TableRig::learn() {
  embeddings_.backward();
  if (clipper_.active()) {
    const Tensor dense{no_dense_gradient_.data(), 1, 1, 1};
    embeddings_.update(clipper_.measure({&dense, 1}, embeddings_.sum_gradients(), group_.device()));
  } else {
    embeddings_.update();
  }
  embeddings_.end_step();
}

void TableRig::read_outputs(const Feed& feed, Answers& answers) {
  for (std::size_t r = 0; r < setup_.readers.size(); ++r) {
    if (setup_.readers[r].kind == Reader::Kind::source) {
      continue;
    }
    const Index dim = outputs_[r].view().cols;
    const std::vector<float> values = read_tensor(device_, outputs_[r].view());
    for (Index row = 0; row < count_of(feed.tokens); ++row) {
      answers[feed.tokens[row]][r].values = row_of(values, row, dim);
    }
    for (Index i = count_of(feed.tokens) * dim; i < count_of(values); ++i) {
      ensure(std::isfinite(values[i]), "reader {} has left a token of padding unwritten", r);
    }
  }
}

Answers TableRig::take(const TableStep& step, const TableStep* next) {
  Feed& feed = *feeds_[step.training ? step.step % 2 : 2];
  if (!step.training || fed_ahead_ != step.step) {
    fill(feed, step);
  }
  const Batch* next_batch = nullptr;
  if (step.training && next != nullptr) {
    Feed& next_feed = *feeds_[next->step % 2];
    fill(next_feed, *next);
    fed_ahead_ = next->step;
    next_batch = &next_feed.batch;
  }
  stage_gradients(feed, step);
  wall_time_ = step.wall_time;

  Answers answers;
  for (const Index token : feed.tokens) {
    answers[token].resize(setup_.readers.size());
  }
  embeddings_.begin_step(feed.batch, step.training, next_batch);
  embeddings_.forward();
  if (step.training) {
    embeddings_.route_ahead();
    play_sources(feed, step, answers);
    learn();
  }
  read_outputs(feed, answers);
  return answers;
}

std::vector<Answers> TableRig::take_all(std::span<const TableStep> steps) {
  std::vector<Answers> answers;
  answers.reserve(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    answers.push_back(take(steps[i], announced_after(steps, i)));
  }
  return answers;
}

void TableRig::add(Index table, std::vector<Id> ids) {
  std::erase_if(ids, [&](Id id) { return !lookup(table).owns(id); });
  add_ids(lookup(table).table(), ids);
}

TableImage TableRig::image(Index table) {
  const TableSpec& spec = setup_.tables[table];
  const std::vector<std::string> state_names = spec.state_names();
  const HostRows rows = all_rows(lookup(table).table());
  const HostRows waiting = all_waiting(lookup(table).table());
  TableImage image;
  for (Index i = 0; i < count_of(rows.ids); ++i) {
    PlainRow row{row_of(rows.weights, i, spec.dim)};
    for (std::size_t s = 0; s < state_names.size(); ++s) {
      row.state[state_names[s]] = row_of(rows.state[s], i, spec.rule.state_width(spec.dim));
    }
    image.rows[rows.ids[i]] = {std::move(row), rows.counts[i], rows.last_seen[i]};
  }
  for (Index i = 0; i < count_of(waiting.ids); ++i) {
    image.waiting[waiting.ids[i]] = {{}, waiting.counts[i], waiting.last_seen[i]};
  }
  ensure(image.rows.size() == rows.ids.size() && image.waiting.size() == waiting.ids.size(),
         "table '{}' holds an id twice", spec.name);
  return image;
}

std::map<std::string, double> TableRig::take_figures() {
  metrics_->collect();
  const Metrics figures = metrics_->take();
  return {figures.begin(), figures.end()};
}

void TableRig::save(const std::string& folder, Index step) {
  const Spellings none;
  Saver saver(embeddings_, {}, folder, none);
  saver.start({step}, {}, Saver::Kind::full);
  saver.finish();
}

void TableRig::load(const std::string& folder) {
  const CheckpointLoader checkpoint(group_.host(), find_checkpoint(folder));
  Spellings spellings;
  for (Lookup& table : embeddings_.all()) {
    load_table(checkpoint, table, &spellings);
  }
}

const TableStep* announced_after(std::span<const TableStep> steps, std::size_t index) {
  for (const TableStep& later : steps.subspan(index + 1)) {
    if (later.training) {
      return later.announced ? &later : nullptr;
    }
  }
  return nullptr;
}

}  // namespace shoal::testing
