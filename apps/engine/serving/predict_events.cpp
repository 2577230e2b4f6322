// The log is read twice: to group it by user and score them, and then in its own order to write the results
// beside the cells that they are about.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "shoal/comm/lists.h"
#include "shoal/engine/serving/event_scorer.h"
#include "shoal/engine/serving/prediction.h"
#include "shoal/io/events/event_intake.h"
#include "shoal/io/events/event_log.h"

namespace shoal {
namespace {

constexpr Index kUsualTop = 10;
constexpr Index kEnoughEvents = Index{1} << 16;  // For one batch.

// An entry for each row of the results, in `places` and in one of the others.
struct Answers {
  std::vector<Index> places;  // Of the candidate, or of the user's latest event.
  std::vector<float> scores;
  std::vector<TopItems::Item> items;
};

template <class T>
void gather_on_first(Communicator& ranks, std::vector<T>& list) {
  std::vector<std::span<const T>> outgoing(ranks.size());
  outgoing.front() = ranks.rank() == 0 ? std::span<const T>() : list;
  for (const std::vector<T>& theirs : exchange_lists(ranks, outgoing)) {
    list.insert(list.end(), theirs.begin(), theirs.end());
  }
}

class EventPrediction {
 public:
  explicit EventPrediction(const Prediction& prediction)
      : prediction_(prediction),
        request_(prediction.request),
        program_(prediction.model.description().program_for(prediction.model.description().outputs())) {
    require(request_.items.empty(), "--items is for two towers; this model has its own items");
    require(!request_.top || program_.retrieves(),
            "--top: this model scores what it is given, and retrieves no items");
    if (request_.time) {
      try {
        time_ = parse_lone_time(*request_.time).seconds;
      } catch (const InputError& error) {
        refuse("--time: {}", error.what());
      }
    }
    features_ = features_of(program_, prediction.model.description());
    scorer_ = std::make_unique<EventScorer>(prediction.alone, program_, prediction.model, features_.get());
    echoed_ = program_.job.data.format;
    for (const std::string& name : request_.columns) {
      if (name != "user" && (name != "item" || !is_ranking())) {
        copied_.push_back(name);
        echoed_.features.columns.push_back(Prediction::text_column(name, "--columns"));
      }
    }
  }

  void run() {
    Communicator& ranks = prediction_.ranks;
    std::vector<ResultColumn> keys{{"user"}, {"item"}};
    keys.resize(is_ranking() ? 2 : 1);
    const std::unique_ptr<ResultWriter> writer = prediction_.open(
        keys, copied_,
        program_.retrieves() ? Prediction::item_columns()
                             : Prediction::score_columns(program_, scorer_->output_widths()));
    on_first_rank(ranks, [this] { find_copied_columns(); });
    score_users();
    gather_on_first(ranks, answers_.places);
    gather_on_first(ranks, answers_.scores);
    gather_on_first(ranks, answers_.items);
    on_first_rank(ranks, [&] {
      write(*writer);
      prediction_.warn(writer->finish());
    });
  }

 private:
  bool is_ranking() const { return program_.job.data.is_ranking(); }

  // So that a misspelt one shows before the work is done.
  void find_copied_columns() const {
    struct Enough : std::exception {};
    try {
      echo_event_log(request_.data, echoed_,
                     [](Index /*place*/, std::span<const std::string> /*cells*/) { throw Enough(); });
    } catch (const Enough&) {
      return;
    }
  }

  void add_user(Id user, const Events& events) {
    const Index known = time_ ? events.before(is_ranking() ? *time_ : *time_ + 1) : events.count;
    if (!is_ranking() && known > 0) {
      scorer_->add(user, events.slice(0, known), 0, time_.value_or(events.time(known - 1)));
      queued_places_.push_back(events.place(known - 1));
      return;
    }
    const Index first =
        time_ ? known : std::max<Index>(events.count - program_.job.data.samples.candidates, 0);
    if (!is_ranking() || first == events.count) {
      ++idle_users_;
      return;
    }
    scorer_->add(user, events, events.count - first, time_.value_or(events.time(first)));
    for (Index event = first; event < events.count; ++event) {
      queued_places_.push_back(events.place(event));
    }
  }

  void flush() {
    const std::vector<Index> places = std::exchange(queued_places_, {});
    if (places.empty()) {
      return;
    }
    if (!program_.retrieves()) {
      answers_.places.insert(answers_.places.end(), places.begin(), places.end());
      std::ranges::copy(scorer_->score(), std::back_inserter(answers_.scores));
      return;
    }
    const TopItems::Lists lists = scorer_->retrieve(request_.top.value_or(kUsualTop));
    for (std::size_t user = 0; user < places.size(); ++user) {
      answers_.places.insert(answers_.places.end(), lists[user].size(), places[user]);
      answers_.items.insert(answers_.items.end(), lists[user].begin(), lists[user].end());
    }
  }

  void score_users() {
    Communicator& ranks = prediction_.ranks;
    const Job& job = program_.job;
    EventLogFormat format = job.data.format;
    format.keeps_places = true;
    DataCache cache(job.data.cache);
    const LogSummary summary = read_event_log(
        ranks, request_.data, format, {cache, job.data.memory_bytes}, [&](Id user, const Events& events) {
          add_user(user, events);
          if (scorer_->queued_users() >= job.eval.batch_size || scorer_->queued_events() >= kEnoughEvents) {
            flush();
          }
        });
    collectively(ranks, [&] { flush(); });
    require(summary.has_times || !time_, "--time: the log has no times; name data.time_column");
    prediction_.warn(summary.warnings);
    prediction_.warn(scorer_->warnings().value_or(std::vector<std::string>()));
    if (const Index idle = sum_over(ranks, idle_users_); idle > 0) {
      prediction_.warn({fmt::format("{} of the users have no {} --time, and so no results", idle,
                                    is_ranking() ? "candidate at or after" : "event up to")});
    }
  }

  void write(ResultWriter& writer) const {
    std::vector<Index> order(answers_.places.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [this](Index answer) { return std::pair(answers_.places[answer], answer); });
    const Index width = std::reduce(scorer_->output_widths().begin(), scorer_->output_widths().end());
    auto next = order.begin();
    std::vector<std::string> row;
    echo_event_log(request_.data, echoed_, [&](Index place, std::span<const std::string> cells) {
      for (Index rank = 1; next != order.end() && answers_.places[*next] == place; ++next, ++rank) {
        row.assign(cells.begin(), cells.begin() + (is_ranking() ? EventIntake::kTime : EventIntake::kItem));
        row.insert(row.end(), cells.end() - count_of(copied_), cells.end());
        if (program_.retrieves()) {
          const TopItems::Item& item = answers_.items[*next];
          row.insert(row.end(),
                     {std::to_string(rank),
                      prediction_.model.table(program_.outputs.front().items).spelling(item.id, item.row),
                      fmt::to_string(item.score)});
        } else {
          std::ranges::transform(std::span(answers_.scores).subspan(*next * width, width),
                                 std::back_inserter(row), [](float score) { return fmt::to_string(score); });
        }
        writer.add_row(row);
      }
    });
    require(next == order.end(), "the log has changed while it was read");
  }

  const Prediction& prediction_;
  const PredictRequest& request_;
  Program program_;
  std::optional<std::int64_t> time_;
  std::unique_ptr<EventFeatures> features_;
  std::unique_ptr<EventScorer> scorer_;
  std::vector<std::string> copied_;
  EventLogFormat echoed_;  // With those as its last columns.
  std::vector<Index> queued_places_;
  Index idle_users_ = 0;
  Answers answers_;
};

}  // namespace

void predict_events(const Prediction& prediction) {
  std::unique_ptr<EventPrediction> events;
  collectively(prediction.ranks, [&] { events = std::make_unique<EventPrediction>(prediction); });
  events->run();
}

}  // namespace shoal
