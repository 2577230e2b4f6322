#include "shoal/io/row_reader.h"

#include "shoal/io/text_source.h"

namespace shoal {

RowReader::RowReader(const std::string& path, const RowFormat& format, RowReading reading,
                     const NumberStatistics& statistics, Survey* survey)
    : source_(open_text(path)),
      format_(format),
      rows_(source_->name(), read_more(), format),
      reading_(std::move(reading)),
      finisher_(format, statistics),
      survey_(survey),
      line_(rows_.preamble().lines + 1),
      block_(format.empty_block()) {
  text_.erase(0, rows_.preamble().bytes);
}

std::string_view RowReader::read_more() {
  const std::size_t kept = text_.size();
  text_.resize(kept + TextRows::kHeadBytes);
  const std::size_t count = source_->read(std::span(text_).subspan(kept));
  text_.resize(kept + count);
  source_ended_ = count < TextRows::kHeadBytes;
  return text_;
}

bool RowReader::next() {
  for (++row_; row_ >= block_.rows; row_ = 0) {
    if (source_ended_ && text_.empty()) {
      return false;
    }
    const TextSpan span = source_ended_ ? TextSpan{text_.size()} : rows_.whole_rows(text_, line_);
    block_.clear();
    rows_.parse(std::string_view(text_).substr(0, span.bytes), line_, reading_, block_,
                survey_ == nullptr ? nullptr : &survey_->notes);
    if (survey_ != nullptr) {
      survey_->statistics.add(format_, block_);
    }
    finisher_.finish(block_);
    text_.erase(0, span.bytes);
    line_ += span.lines;
    if (!source_ended_) {
      read_more();
    }
  }
  return true;
}

}  // namespace shoal
