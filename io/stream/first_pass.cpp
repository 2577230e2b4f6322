#include "shoal/io/stream/first_pass.h"

#include <algorithm>
#include <atomic>

#include "shoal/framework/device.h"
#include "shoal/framework/error.h"
#include "shoal/io/packed_text.h"
#include "shoal/io/parquet/parquet_rows.h"
#include "shoal/io/stream/index_key.h"
#include "shoal/io/stream/parquet_shelf.h"
#include "shoal/io/stream/part_survey.h"

namespace shoal {
namespace {

constexpr Index kMostMarks = Index{1} << 21;  // Of text, in all files. They take 32 MiB.
constexpr Index kFilesAtOnce = 1024;
constexpr Index kPartsForEachThread = 4;  // In a round. Their text is held meanwhile.

bool is_text(const SourceFile& file) {
  return file.kind != SourceFile::Kind::parquet;
}

class Surveyor {
 public:
  Surveyor(Readers& readers, const SourceFiles& sources, const RowFormat& format, const RowReading& reading)
      : readers_(readers),
        sources_(sources),
        format_(format),
        reading_(reading),
        key_(index_key(format, reading)),
        shelf_(format),
        progress_(readers, [this] { return progress(); }) {
    for (const SourceFile& file : sources.files) {
      total_bytes_ += file.bytes();
    }
  }

  FirstPass run() && {
    const std::span files(sources_.files);
    for (Index first = 0; first < count_of(files); first += kFilesAtOnce) {
      take(files.subspan(first, std::min(kFilesAtOnce, count_of(files) - first)));
    }
    found_.decoded_bytes = decoded_bytes_;
    return std::move(found_);
  }

 private:
  struct Job {
    const SourceFile* file = nullptr;
    FileIndex index;
    bool is_cached = false;
    // Of text: where the rows that are in the index end, and the line on which the next part seems to begin.
    Index next_byte = 0;
    Index next_line = 0;
    Index next_part_line = 0;
  };

  struct Part {
    Job* job = nullptr;
    Index number = 0;  // Of the span or the row group.
    // Of text.
    Extent bytes;
    Index first_line = 0;
    std::optional<TextPart> text;  // On the rank that reads it.
  };

  std::string progress() const {
    const Index done = std::min(done_bytes_ + round_bytes_ * readers_.ranks().size(), total_bytes_);
    return fmt::format("checking rows: {}% of {}", 100 * done / std::max<Index>(total_bytes_, 1),
                       describe_bytes(total_bytes_));
  }

  Index spacing_of(const SourceFile& file) const { return is_text(file) ? total_bytes_ / kMostMarks : 0; }

  Index parts_of(const SourceFile& file) const {
    return is_text(file) ? ceil_div(file.text_bytes - static_cast<Index>(file.layout->preamble.bytes),
                                    readers_.settings().span_bytes)
                         : file.groups;
  }

  void take(std::span<const SourceFile> files) {
    std::vector<Job> jobs(files.size());
    for (std::size_t i = 0; i < files.size(); ++i) {
      jobs[i].file = &files[i];
      if (is_text(files[i])) {
        jobs[i].next_byte = static_cast<Index>(files[i].layout->preamble.bytes);
        jobs[i].next_line = jobs[i].next_part_line = files[i].layout->preamble.lines + 1;
      }
    }
    load(jobs);
    survey(jobs);
    store(jobs);
    for (Job& job : jobs) {
      std::vector<Mark>& marks = found_.marks.emplace_back(std::exchange(job.index.marks, {}));
      marks.push_back({is_text(*job.file) ? job.file->text_bytes : job.file->groups, job.index.rows()});
      marks.shrink_to_fit();
      found_.whole.append(job.index, 0);
    }
  }

  // A file that changes takes the place of its old index.
  std::filesystem::path entry_of(const SourceFile& file) const {
    return readers_.cache().entry(key_ + file.path, DataCache::Kind::index);
  }

  std::string heading_of(const SourceFile& file) const {
    return fmt::format("{}{:016x}", key_, file.identity);
  }

  void load(std::vector<Job>& jobs) {
    if (sources_.are_small) {
      return;
    }
    const std::vector<std::string> loaded = readers_.share(count_of(jobs), [&](Index item) {
      const std::string heading = heading_of(*jobs[item].file);
      const std::string contents = DataCache::load(entry_of(*jobs[item].file)).value_or("");
      return contents.starts_with(heading) ? contents.substr(heading.size()) : "";
    });
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      if (!loaded[i].empty()) {
        jobs[i].index.append(FileIndex::from_serialized(loaded[i]), spacing_of(*jobs[i].file));
        jobs[i].is_cached = true;
        done_bytes_ += jobs[i].file->bytes();
      }
    }
  }

  // The run does not need the cache for this.
  void store(const std::vector<Job>& jobs) {
    const std::vector<std::string> faults = readers_.share(count_of(jobs), [&](Index item) -> std::string {
      const Job& job = jobs[item];
      job.file->require_unchanged();
      try {
        if (!job.is_cached && !sources_.are_small) {
          readers_.cache().store(entry_of(*job.file), heading_of(*job.file) + job.index.serialized());
        }
      } catch (const Error& error) {
        return error.what();
      }
      return "";
    });
    for (const std::string& fault : faults) {
      if (!fault.empty() && found_.warnings.empty()) {
        found_.warnings.push_back("each run will check all rows again, as it " + fault);
      }
    }
  }

  void survey(std::vector<Job>& jobs) {
    std::vector<Part> round;
    for (Job& job : jobs) {
      for (Index number = 0; !job.is_cached && number < parts_of(*job.file); ++number) {
        round.push_back({&job, number});
        if (count_of(round) == kPartsForEachThread * readers_.threads()) {
          survey_round(std::exchange(round, {}));
        }
      }
    }
    survey_round(std::move(round));
  }

  // Messages name lines, so those of all parts are counted before any is parsed.
  void survey_round(std::vector<Part> parts) {
    const auto extents = readers_.share(count_of(parts), [&](Index item) { return read_text(parts[item]); });
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (std::string_view packed = extents[i]; !packed.empty()) {
        parts[i].bytes = {unpack_number(packed), unpack_number(packed)};
        parts[i].first_line = parts[i].job->next_part_line;
        parts[i].job->next_part_line += unpack_number(packed);
      }
    }
    const auto results = readers_.share(count_of(parts), [&](Index item) { return decode(parts[item]); });
    round_bytes_ = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      join(parts[i], results[i]);
    }
  }

  Index start_of_span(SourceText& source, Index number) const {
    const Index span = readers_.settings().span_bytes;
    const Index cut = static_cast<Index>(source.rows().preamble().bytes) + number * span;
    if (number == 0 || cut >= source.size()) {
      return std::min(cut, source.size());
    }
    return guess_row_start(source, format_, cut, span);
  }

  std::string read_text(Part& part) {
    std::string packed;
    if (is_text(*part.job->file)) {
      SourceText source(*part.job->file, format_);
      const Extent bytes{start_of_span(source, part.number), start_of_span(source, part.number + 1)};
      part.text.emplace(source, bytes);
      decoded_bytes_ += bytes.size();
      for (const Index number : {bytes.begin, bytes.end, part.text->line_breaks()}) {
        pack(packed, number);
      }
    }
    return packed;
  }

  // A fault is a result like any other, since it counts only if the part did begin with a row.
  std::string decode(Part& part) {
    TextPart::Findings findings;
    std::string fault;
    try {
      if (part.text) {
        findings = part.text->survey(format_, reading_, part.first_line);
        part.text.reset();
      } else {
        const std::shared_ptr<const ParquetRows> file = shelf_.open(*part.job->file);
        findings.index = survey_group(*file, part.number, format_, reading_);
        decoded_bytes_ += file->bytes(part.number);
        round_bytes_ += part.job->file->bytes() / part.job->file->groups;
      }
    } catch (const InputError& error) {
      part.job->file->require_unchanged();
      fault = error.what();
    }
    std::string packed;
    pack(packed, fault);
    pack(packed, findings.next_byte);
    pack(packed, findings.next_line);
    return packed + findings.index.serialized();
  }

  void join(const Part& part, std::string_view result) {
    Job& job = *part.job;
    const SourceFile& file = *job.file;
    std::string second_try;
    if (is_text(file) && part.bytes.begin != job.next_byte) {
      second_try = readers_.share(1, [&](Index /*item*/) { return decode_from_true_start(part); }).front();
      result = second_try;
    }
    const std::string fault = unpack_text(result);
    require(fault.empty(), "{}", fault);
    job.next_byte = unpack_number(result);
    job.next_line = unpack_number(result);
    job.index.append(FileIndex::from_serialized(result), spacing_of(file));
    done_bytes_ += is_text(file) ? part.bytes.size() : file.bytes() / file.groups;
  }

  std::string decode_from_true_start(const Part& guessed) {
    Part part{
        guessed.job, guessed.number, {guessed.job->next_byte, guessed.bytes.end}, guessed.job->next_line};
    SourceText source(*part.job->file, format_);
    part.text.emplace(source, part.bytes);
    decoded_bytes_ += part.bytes.size();
    return decode(part);
  }

  Readers& readers_;
  const SourceFiles& sources_;
  const RowFormat& format_;
  const RowReading& reading_;
  std::string key_;
  ParquetShelf shelf_;
  Index total_bytes_ = 0;
  Index done_bytes_ = 0;
  std::atomic<Index> round_bytes_ =
      0;  // Of the row groups that this rank has done in a round, which may be long.
  std::atomic<Index> decoded_bytes_ = 0;
  Readers::Progress progress_;
  FirstPass found_;
};

}  // namespace

FirstPass make_first_pass(Readers& readers, const SourceFiles& sources, const RowFormat& format,
                          const RowReading& reading) {
  return Surveyor(readers, sources, format, reading).run();
}

}  // namespace shoal
