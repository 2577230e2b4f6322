#include "shoal/io/events/event_log.h"

#include <algorithm>

#include "shoal/comm/lists.h"
#include "shoal/framework/error.h"
#include "shoal/framework/interruption.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/events/event_intake.h"
#include "shoal/io/events/event_sorter.h"
#include "shoal/io/events/text_events.h"
#include "shoal/io/file_list.h"
#include "shoal/io/file_patterns.h"
#include "shoal/io/parquet/parquet_events.h"

namespace shoal {
namespace {

// Enough that most fit in memory as they are, and few enough that their open chunks stay in a CPU's cache.
constexpr Index kLeastBuckets = 256;

// Ranks take turns at the parts: text files and row groups. Returns this rank's events of each file.
std::vector<Index> read_parts(const std::vector<std::string>& files, const Communicator& ranks,
                              EventIntake& intake) {
  std::vector<Index> events_of_files;
  Index part = 0;
  const auto takes_next_part = [&] {
    intake.begin_part(part);
    return part++ % ranks.size() == ranks.rank();
  };
  for (const std::string& path : files) {
    const Index events_before = intake.events();
    if (is_parquet(path)) {
      read_parquet_events(ParquetFile(path), takes_next_part, intake);
    } else if (takes_next_part()) {
      read_text_events(path, intake);
    }
    events_of_files.push_back(intake.events() - events_before);
  }
  return events_of_files;
}

LogFindings merge_findings(Communicator& ranks, LogFindings mine) {
  if (ranks.size() == 1) {
    return mine;
  }
  LogFindings all{.timeless_events = sum_over(ranks, mine.timeless_events),
                  .events_unlike_ratings = sum_over(ranks, mine.events_unlike_ratings)};
  for (int rank = 0; rank < ranks.size(); ++rank) {
    std::string packed;
    if (rank == ranks.rank()) {
      pack(packed, mine.notes.serialized());
      for (const auto& [item, name] : mine.item_names) {
        pack(packed, item);
        pack(packed, name);
      }
    }
    broadcast(ranks, packed, rank);
    collectively(ranks, [&] {
      std::string_view rest = packed;
      all.notes.merge(RowNotes::from_serialized(unpack_text(rest)));
      while (!rest.empty()) {
        const Id item = unpack_number(rest);
        all.name_item(item, unpack_text(rest));
      }
    });
  }
  return all;
}

std::vector<std::string> warn_of_empty_files(const std::vector<std::string>& files,
                                             const std::vector<Index>& events_of_files) {
  const Index empty = std::ranges::count(events_of_files, 0);
  if (empty == 0) {
    return {};
  }
  const std::string first = printable(files[std::ranges::find(events_of_files, 0) - events_of_files.begin()]);
  const std::string message = empty == 1
                                  ? fmt::format("{} has no events", first)
                                  : fmt::format("{} files have no events, the first being {}", empty, first);
  require(empty < count_of(files), "{}", message);
  return {message};
}

// In each round, every rank gets one bucket from all, and cuts it into pieces that it can sort.
class UserShuffle {
 public:
  UserShuffle(Communicator& ranks, const EventMemory& memory, Index record_words)
      : ranks_(ranks),
        memory_(memory),
        record_words_(record_words),
        outgoing_(memory.cache, 3 * memory.eighth(), round_up(kLeastBuckets, ranks.size()), record_words,
                  RandomKey(0).with("owners")) {}

  UserBuckets& buckets() { return outgoing_; }
  Index spilled_bytes() const { return outgoing_.spilled_bytes(); }

  void finish(EventSorter& sorter, const TakeUser& take) {
    std::vector<Index> words;
    std::vector<Index> chunks;
    for (Index bucket = 0; bucket < outgoing_.count(); ++bucket) {
      words.push_back(outgoing_.words(bucket));
      chunks.push_back(outgoing_.chunks(bucket));
    }
    ranks_.all_reduce(words.data(), count_of(words), DType::i64, Reduction::sum);
    ranks_.all_reduce(chunks.data(), count_of(chunks), DType::i64, Reduction::max);
    for (Index first = 0; first < outgoing_.count(); first += ranks_.size()) {
      const Index bytes = words[first + ranks_.rank()] * Index{sizeof(std::int64_t)};
      UserBuckets pieces(memory_.cache, memory_.eighth() / 2, pieces_of(bytes), record_words_,
                         RandomKey(0).with("pieces"));
      const Index most_chunks = std::ranges::max(std::span(chunks).subspan(first, ranks_.size()));
      for (Index chunk = 0; chunk < most_chunks; ++chunk) {
        pass_chunks(first, chunk, pieces);
      }
      collectively(ranks_, [&] { sort(pieces, sorter, take); });
    }
  }

 private:
  // A piece must fit in memory, and sorts fastest if it fits in a CPU's cache.
  Index pieces_of(Index bytes) const {
    constexpr Index kCachedBytes = Index{1} << 18;
    constexpr Index kMostCachedPieces = 256;  // More have too many open chunks for that cache.
    return 1 + std::max(bytes / (memory_.eighth() / 4), std::min(bytes / kCachedBytes, kMostCachedPieces));
  }

  void pass_chunks(Index first_bucket, Index chunk, UserBuckets& pieces) {
    std::vector<std::vector<std::int64_t>> lists(ranks_.size());
    collectively(ranks_, [&] {
      for (int owner = 0; owner < ranks_.size(); ++owner) {
        if (chunk < outgoing_.chunks(first_bucket + owner)) {
          outgoing_.append_chunk(first_bucket + owner, chunk, lists[owner]);
        }
      }
    });
    lists = exchange_lists<std::int64_t>(ranks_, {lists.begin(), lists.end()});
    collectively(ranks_, [&] {
      for (const std::vector<std::int64_t>& records : lists) {
        for (Index word = 0; word < count_of(records); word += record_words_) {
          pieces.add(&records[word]);
        }
      }
    });
  }

  void sort(UserBuckets& pieces, EventSorter& sorter, const TakeUser& take) {
    pieces.seal();
    for (Index piece = 0; piece < pieces.count(); ++piece) {
      check_interruption();
      records_.clear();
      records_.reserve(pieces.words(piece));
      for (Index chunk = 0; chunk < pieces.chunks(piece); ++chunk) {
        pieces.append_chunk(piece, chunk, records_);
      }
      sorter.sort(records_, take);
    }
  }

  Communicator& ranks_;
  EventMemory memory_;
  Index record_words_;
  UserBuckets outgoing_;
  std::vector<std::int64_t> records_;
};

}  // namespace

LogSummary read_event_log(Communicator& ranks, const std::vector<std::string>& patterns,
                          const EventLogFormat& format, const EventMemory& memory, const TakeUser& take) {
  const std::vector<std::string> files = list_files(ranks, patterns);
  UserShuffle grouping(ranks, memory, RawEvent::kWords + EventValues(format.features).words());
  EventIntake intake(format, grouping.buckets());
  std::vector<Index> events_of_files;
  collectively(ranks, [&] {
    events_of_files = read_parts(files, ranks, intake);
    grouping.buckets().seal();
  });
  ranks.all_reduce(events_of_files.data(), count_of(files), DType::i64, Reduction::sum);
  const Index events = sum_over(ranks, intake.events());
  Precedents places = intake.findings().places;
  LogFindings findings = merge_findings(ranks, std::move(intake.findings()));

  LogSummary summary{std::move(findings.item_names), warn_of_empty_files(files, events_of_files),
                     findings.timeless_events == 0, sum_over(ranks, grouping.spilled_bytes())};
  require(summary.has_times || findings.timeless_events == events,
          "{} of the log's {} events come from files with no time column, and cannot be ordered among the "
          "others; give all files times, or none",
          findings.timeless_events, events);
  summary.precedents = findings.notes.precedents();
  summary.precedents.merge(places);
  findings.notes.follow(format.precedents);
  EventSorter sorter(format, findings.notes.settle(events));
  std::ranges::move(findings.notes.warnings(), std::back_inserter(summary.warnings));
  std::ranges::move(intake.values().warn_of_unseen_actions(ranks), std::back_inserter(summary.warnings));
  if (summary.has_times && findings.events_unlike_ratings == 0) {
    summary.warnings.emplace_back("all times lie between 0 and 10, as ratings do; check data.time_column");
  }
  grouping.finish(sorter, take);
  return summary;
}

void echo_event_log(const std::vector<std::string>& patterns, const EventLogFormat& format,
                    const EchoEvent& echo) {
  EventIntake intake(format, echo);
  read_parts(expand_file_patterns(patterns), *make_solo_communicator(), intake);
}

}  // namespace shoal
