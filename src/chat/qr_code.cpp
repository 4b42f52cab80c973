#include "chat/qr_code.hpp"

#include <qrencode.h>

#include <array>
#include <memory>

namespace armdyno {

std::string qr_code(const std::string& text) {
  const std::unique_ptr<QRcode, void (*)(QRcode*)> code(QRcode_encodeString8bit(text.c_str(), 0, QR_ECLEVEL_L),
                                                        QRcode_free);
  if (!code) {
    throw std::bad_alloc();
  }
  const auto dark = [&](int x, int y) {
    return x >= 0 && y >= 0 && x < code->width && y < code->width ? code->data[y * code->width + x] & 1 : 0;
  };
  constexpr int margin = 4;
  constexpr std::array blocks{"█", "▄", "▀", " "};
  std::string picture;
  for (int y = -margin; y < code->width + margin; y += 2) {
    for (int x = -margin; x < code->width + margin; ++x) {
      picture += blocks.at(dark(x, y) + 2 * dark(x, y + 1));
    }
    picture += '\n';
  }
  return picture;
}

} // namespace armdyno
