#include "shoal/io/stream/readers.h"

#include <atomic>

#include "shoal/framework/error.h"
#include "shoal/framework/interruption.h"
#include "shoal/io/packed_text.h"

namespace shoal {
namespace {

constexpr std::chrono::seconds kProgressPeriod(2);

enum class Outcome : std::uint8_t { done, bad_input, failure };

struct Result {
  Outcome outcome = Outcome::done;
  std::string text;
};

Result attempt(const Readers::Work& work, Index item) {
  try {
    return {Outcome::done, work(item)};
  } catch (const InputError& error) {
    return {Outcome::bad_input, error.what()};
  } catch (const std::exception& error) {
    return {Outcome::failure, error.what()};
  }
}

}  // namespace

Readers::Readers(Communicator& ranks, ReadSettings settings, std::vector<Index> nodes)
    : ranks_(ranks),
      nodes_(std::move(nodes)),
      settings_(std::move(settings)),
      cache_(settings_.cache),
      threads_(settings_.threads) {
  nodes_.resize(ranks.size());
  collectively(ranks, [this] { pool_ = std::make_unique<TaskPool>(settings_.threads); });
  ranks.all_reduce(&threads_, 1, DType::i64, Reduction::sum);
}

std::vector<std::string> Readers::gather(const std::string& mine) const {
  const std::vector<Index> sizes = all_gather(ranks_, count_of(mine));
  std::vector<std::string> all(sizes.size());
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < ranks_.size(); ++peer) {
    all[peer].resize(sizes[peer]);
    sends.push_back({peer, const_cast<char*>(mine.data()), count_of(mine)});
    receives.push_back({peer, all[peer].data(), sizes[peer]});
  }
  ranks_.exchange(sends, receives);
  return all;
}

std::vector<std::string> Readers::share(Index items, const Work& work) {
  std::vector<Index> mine;
  for (Index item = ranks_.rank(); item < items; item += ranks_.size()) {
    mine.push_back(item);
  }
  return share(items, mine, work);
}

std::vector<std::string> Readers::share(Index items, const std::vector<Index>& mine, const Work& work) {
  std::vector<Result> results(items);
  std::atomic<Index> failed_item = items;
  TaskGroup tasks(*pool_);
  for (const Index item : mine) {
    tasks.add([&, item] {
      if (item > failed_item) {
        return;
      }
      results[item] = attempt(work, item);
      if (results[item].outcome != Outcome::done) {
        failed_item = item;
      }
    });
  }
  do {
    check_interruption();
    print_progress_if_due();
  } while (!tasks.ends_within(std::chrono::milliseconds(250)));

  std::string packed;
  for (const Index item : mine) {
    pack(packed, item);
    pack(packed, static_cast<Index>(results[item].outcome));
    pack(packed, results[item].text);
  }
  for (const std::string& theirs : gather(packed)) {
    for (std::string_view rest = theirs; !rest.empty();) {
      Result& result = results[unpack_number(rest)];
      Result arrived{static_cast<Outcome>(unpack_number(rest)), unpack_text(rest)};
      if (arrived.outcome >= result.outcome) {
        result = std::move(arrived);
      }
    }
  }
  std::vector<std::string> texts;
  for (Result& result : results) {
    require(result.outcome != Outcome::bad_input, "{}", result.text);
    ensure(result.outcome != Outcome::failure, "{}", result.text);
    texts.push_back(std::move(result.text));
  }
  return texts;
}

Readers::Progress::Progress(Readers& readers, std::function<std::string()> line) : readers_(readers) {
  readers.progress_ = std::move(line);
  readers.last_shown_ = std::chrono::steady_clock::now();
}

void Readers::print_progress_if_due() {
  const auto now = std::chrono::steady_clock::now();
  if (ranks_.rank() == 0 && progress_ && now - last_shown_ >= kProgressPeriod) {
    last_shown_ = now;
    std::fputs((progress_() + "\n").c_str(), stderr);
  }
}

}  // namespace shoal
