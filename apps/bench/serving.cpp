#include "shoal/bench/serving.h"

#include <algorithm>
#include <fstream>

#include "example_jobs.h"
#include "shoal/bench/criteo_files.h"
#include "shoal/engine/serving/exporter.h"
#include "shoal/engine/trainer.h"

namespace shoal {
namespace {

constexpr Index kRows = 12'800;
constexpr Index kItems = 3706;
constexpr Index kCandidates = 100;

// As in MovieLens: the user, the item, the rating and the time.
std::array<Index, 4> event_of(Index user, Index event) {
  const RandomKey key = RandomKey(1).with(user).with(event);
  return {user, key.below(0, kItems), 1 + key.below(1, 5), 1'000'000'000 + 1000 * event + key.below(2, 1000)};
}

void write_events(const std::string& events_path, const std::string& users_path) {
  std::ofstream events(events_path);
  std::ofstream users(users_path);
  for (Index user = 0; user < ServedExample::kUsers; ++user) {
    users << fmt::format("{},{},{},{}\n", user, user % 2, user % 7, user % 21);
    for (Index event = 0; event < ServedExample::kEvents; ++event) {
      const auto [who, item, rating, time] = event_of(user, event);
      events << fmt::format("{},{},{},{}\n", who, item, rating, time);
    }
  }
  ensure(events.flush().good() && users.flush().good(), "cannot write {}", events_path);
}

// A request with all that it needs already, as a server would have it.
std::function<std::vector<float>(const Predictor&)> request_for(Served which, Index number) {
  if (which == Served::dcn) {
    return [rows = ServedExample::rows({number * kCandidates, (number + 1) * kCandidates})](
               const Predictor& predictor) {
      return predictor.score(rows);
    };
  }
  if (which == Served::hstu_ranking) {
    const Index known = ServedExample::kEvents - kCandidates;
    return [history = ServedExample::history(number, known),
            candidates = ServedExample::candidates({known, ServedExample::kEvents}, number)](
               const Predictor& predictor) {
      return predictor.score(history, candidates);
    };
  }
  return [history = ServedExample::history(number, ServedExample::kEvents)](const Predictor& predictor) {
    std::vector<float> scores;
    std::ranges::transform(predictor.retrieve(history, kCandidates), std::back_inserter(scores),
                           &Predictor::Item::score);
    return scores;
  };
}

}  // namespace

ServedExample::ServedExample(Device& device, Served which, const std::vector<std::string>& assignments) {
  constexpr std::array kJobs{examples::criteo_dcn, examples::movielens_hstu_ranking,
                             examples::movielens_hstu};  // As in Served.
  Options options = Options::from_text(kJobs[static_cast<std::size_t>(which)], "the benchmark's job");
  if (which == Served::dcn) {
    write_criteo_tsv(data(), kRows);
  } else {
    write_events(data(), path("users"));
    options.set("train.steps=2");
  }
  if (which == Served::hstu_ranking) {
    options.set("data.side.users.file=" + path("users"));
    options.erase("early_stopping");
  }
  options.set("data.train=" + data());
  for (const std::string& assignment : assignments) {
    options.set(assignment);
  }
  Job job(options);
  Context context(*alone_, device);
  train(context, job, {path("run")});
  export_model({.step_folder = find_checkpoint(path("run")), .model = model(), .precisions = {"int8"}});
}

Predictor::Columns ServedExample::rows(Extent numbers) {
  Predictor::Columns columns;
  for (int column = 1; column < kCriteoColumns; ++column) {
    std::vector<std::string>& cells = columns[std::to_string(column + 1)];
    for (Index row = numbers.begin; row < numbers.end; ++row) {
      cells.push_back(criteo_text(row, column));
    }
  }
  return columns;
}

Predictor::History ServedExample::history(Index user, Index events) {
  Predictor::History history{std::to_string(user)};
  for (Index event = 0; event < events; ++event) {
    const auto [who, item, rating, time] = event_of(user, event);
    history.events["item"].push_back(std::to_string(item));
    history.events["3"].push_back(std::to_string(rating));
    history.events["time"].push_back(std::to_string(time));
  }
  return history;
}

Predictor::Columns ServedExample::candidates(Extent events_of_user, Index user) {
  const std::vector<std::string> items = history(user, events_of_user.end).events.at("item");
  return {{"item", {items.begin() + events_of_user.begin, items.end()}}};
}

BenchmarkResult time_requests(Context& context, Served which) {
  constexpr Index kRotation = 64;
  constexpr Index kTimed = 2000;
  Device& device = context.device();
  const ServedExample example(device, which);
  const Predictor predictor(example.model(), {.use_gpu = device.is_cuda()});
  const Predictor on_cpu(example.model());
  std::vector<std::function<std::vector<float>(const Predictor&)>> requests;
  for (Index number = 0; number < kRotation; ++number) {
    const std::vector<float> got = requests.emplace_back(request_for(which, number))(predictor);
    const std::vector<float> want = requests.back()(on_cpu);
    const auto agree = [](float a, float b) {
      return std::abs(a - b) <= 0.05F * (1 + std::abs(b));
    };
    ensure(count_of(got) >= kCandidates && std::ranges::equal(got, want, agree),
           "request {} gets other scores than from a second predictor on the CPU", number);
  }
  BenchmarkResult result;
  for (Index number = 0; number < kTimed; ++number) {
    result.milliseconds.push_back(time_ms(device, [&] { requests[number % kRotation](predictor); }));
  }
  std::ranges::sort(result.milliseconds);
  const double slow = result.milliseconds[kTimed * 99 / 100];
  result.details = {{"p99_ms", slow}};
  result.remark =
      fmt::format("; 99th percentile {:.3f} ms{}", slow, device.is_cuda() ? "" : ", with one thread");
  return result;
}

}  // namespace shoal
