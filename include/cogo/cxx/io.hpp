// Descriptors and sockets that close themselves, buffered readers and writers, and signals. The
// errors are those of the C calls of the same names.
#ifndef COGO_CXX_IO_HPP
#define COGO_CXX_IO_HPP

#include <cogo/buffered.h>
#include <cogo/cxx/time.hpp>
#include <cogo/io.h>
#include <cogo/net.h>
#include <cogo/process.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace cogo
{

/// Owns a descriptor of any kind.
class descriptor
{
  public:
    descriptor() noexcept = default;
    explicit descriptor(int owned) noexcept : fd_(owned)
    {
    }
    descriptor(descriptor &&other) noexcept : fd_(other.release())
    {
    }

    descriptor &operator=(descriptor &&other) noexcept
    {
        descriptor old(std::exchange(fd_, other.release()));
        return *this;
    }

    ~descriptor()
    {
        close();
    }

    /// Reads up to `size` bytes. Gives their number, which is 0 at the end of the stream.
    result<size_t> read(void *buffer, size_t size, deadline until = forever) const noexcept
    {
        return detail::number_of<size_t>(co_read(fd_, buffer, size, until.native_handle()));
    }

    /// Writes all of the bytes, or fails after some of them.
    status write(const void *bytes, size_t size, deadline until = forever) const noexcept
    {
        return detail::status_of(co_write(fd_, bytes, size, nullptr, until.native_handle()));
    }

    status write(std::string_view bytes, deadline until = forever) const noexcept
    {
        return write(bytes.data(), bytes.size(), until);
    }

    /// Gives what poll reports for `events`.
    result<int> wait_ready(int events, deadline until = forever) const noexcept
    {
        return detail::number_of<int>(co_wait_ready(fd_, events, until.native_handle()));
    }

    /// This changes the object, so no other task may be using it. Cancel such a task instead.
    status close() noexcept
    {
        return detail::status_of(fd_ < 0 ? 0 : co_close(release()));
    }

    /// Gives the descriptor up without closing it.
    int release() noexcept
    {
        return std::exchange(fd_, -1);
    }
    int fd() const noexcept
    {
        return fd_;
    }
    explicit operator bool() const noexcept
    {
        return fd_ >= 0;
    }

  private:
    int fd_ = -1;
};

/// A socket address of any family.
struct address : co_address {
    address() noexcept : co_address()
    {
    }

    /// In the form that dial takes. Empty if it has no such form.
    std::string text() const
    {
        char buffer[CO_ADDRESS_TEXT_SIZE];
        int length = co_address_text(this, buffer, sizeof buffer);
        return std::string(buffer, length > 0 ? static_cast<size_t>(length) : 0);
    }
};

class socket : public descriptor
{
  public:
    using descriptor::descriptor;

    /// From what a C call returned: a descriptor to own, or a negative error.
    static result<socket> adopt(int returned) noexcept
    {
        return returned < 0 ? result<socket>(detail::failed(returned))
                            : result<socket>(socket(returned));
    }

    result<socket> accept(deadline until = forever) const noexcept
    {
        return adopt(co_accept(fd(), nullptr, nullptr, until.native_handle()));
    }

    /// Receives one datagram, and gives its size.
    result<size_t> receive_from(void *buffer, size_t size, address &peer,
                                deadline until = forever) const noexcept
    {
        peer.size = sizeof peer.storage;
        return detail::number_of<size_t>(
            co_recvfrom(fd(), buffer, size, 0, &peer.any, &peer.size, until.native_handle()));
    }

    /// Sends one datagram.
    status send_to(std::string_view bytes, const address &peer,
                   deadline until = forever) const noexcept
    {
        return detail::status_of(co_sendto(fd(), bytes.data(), bytes.size(), 0, &peer.any,
                                           peer.size, until.native_handle()));
    }

    /// As write, with up to `size` bytes of a file from `offset`.
    status send_file(int file, int64_t offset = 0, size_t size = SIZE_MAX,
                     deadline until = forever) const noexcept
    {
        return detail::status_of(
            co_sendfile(fd(), file, offset, size, nullptr, until.native_handle()));
    }

    status shutdown(int how = SHUT_WR) const noexcept
    {
        return detail::status_of(::shutdown(fd(), how) ? -errno : 0);
    }

    result<address> local_address() const noexcept
    {
        return ask(co_local_address);
    }
    result<address> peer_address() const noexcept
    {
        return ask(co_peer_address);
    }

  private:
    result<address> ask(int (*question)(int, co_address *)) const noexcept
    {
        address found;
        if (int error = question(fd(), &found))
            return detail::failed(error);
        return found;
    }
};

/// As co_listen: `cogo::listen("tcp", ":8080")`.
inline result<socket> listen(const std::string &network, const std::string &place,
                             deadline until = forever) noexcept
{
    return socket::adopt(co_listen(network.c_str(), place.c_str(), until.native_handle()));
}

/// As co_dial: `cogo::dial("tcp", "example.org:80", 5s)`.
inline result<socket> dial(const std::string &network, const std::string &place,
                           deadline until = forever) noexcept
{
    return socket::adopt(co_dial(network.c_str(), place.c_str(), until.native_handle()));
}

/// The first `most` addresses that dial would try, in that order.
inline result<std::vector<address>> lookup(const std::string &network, const std::string &place,
                                           deadline until = forever, size_t most = 16)
{
    std::vector<co_address> found(most);
    int count =
        co_lookup(network.c_str(), place.c_str(), found.data(), most, until.native_handle());
    if (count < 0)
        return detail::failed(count);
    std::vector<address> addresses(static_cast<size_t>(count));
    for (size_t i = 0; i < addresses.size(); i++)
        static_cast<co_address &>(addresses[i]) = found[i];
    return addresses;
}

/// Reads a stream by lines, records or counts. It owns its buffer, but not the descriptor. A call
/// that fails consumes nothing, and one at the end of the stream is closed(). A view lasts until
/// the next call.
class reader
{
  public:
    /// `longest` bounds a line, record or count; 0 means 64 KiB.
    explicit reader(int fd, size_t longest = 0)
        : reader_(detail::created(co_reader_new(fd, longest), "cogo::reader"))
    {
    }
    explicit reader(const descriptor &source, size_t longest = 0) : reader(source.fd(), longest)
    {
    }
    reader(descriptor &&, size_t = 0) = delete;

    /// The next line, without its "\n" or "\r\n".
    result<std::string_view> line(deadline until = forever) noexcept
    {
        char *start = nullptr;
        ssize_t length = co_reader_line(reader_.get(), &start, until.native_handle());
        return view(start, length);
    }

    /// The bytes before the next delimiter, which is consumed too.
    result<std::string_view> record(std::string_view delimiter, deadline until = forever) noexcept
    {
        char *start = nullptr;
        ssize_t length = co_reader_until(reader_.get(), delimiter.data(), delimiter.size(), &start,
                                         until.native_handle());
        return view(start, length);
    }

    /// Waits for at least `size` bytes, and shows all that are buffered without consuming them.
    result<std::string_view> peek(size_t size, deadline until = forever) noexcept
    {
        const char *start = nullptr;
        ssize_t length = co_reader_peek(reader_.get(), &start, size, until.native_handle());
        return view(start, length);
    }

    /// As descriptor::read.
    result<size_t> read(void *buffer, size_t size, deadline until = forever) noexcept
    {
        return detail::number_of<size_t>(
            co_reader_read(reader_.get(), buffer, size, until.native_handle()));
    }

    /// Reads exactly `size` bytes. A null buffer discards them.
    [[nodiscard]] status exact(void *buffer, size_t size, deadline until = forever) noexcept
    {
        return detail::status_of(
            co_reader_exact(reader_.get(), buffer, size, until.native_handle()));
    }

    size_t buffered() const noexcept
    {
        return co_reader_buffered(reader_.get());
    }
    co_reader *native_handle() const noexcept
    {
        return reader_.get();
    }

  private:
    static result<std::string_view> view(const char *start, ssize_t length) noexcept
    {
        if (length < 0)
            return detail::failed(length);
        return std::string_view(start, static_cast<size_t>(length));
    }

    detail::handle<co_reader, co_reader_free> reader_;
};

/// Gathers small writes into large ones. It owns its buffer, but not the descriptor. Its destructor
/// does not flush, as that could wait and fail.
class writer
{
  public:
    /// `capacity` is the size of the buffer; 0 means 4 KiB.
    explicit writer(int fd, size_t capacity = 0)
        : writer_(detail::created(co_writer_new(fd, capacity), "cogo::writer"))
    {
    }
    explicit writer(const descriptor &target, size_t capacity = 0) : writer(target.fd(), capacity)
    {
    }
    writer(descriptor &&, size_t = 0) = delete;

    status write(std::string_view bytes, deadline until = forever) noexcept
    {
        return detail::status_of(co_writer_write(writer_.get(), bytes.data(), bytes.size(), nullptr,
                                                 until.native_handle()));
    }

    status flush(deadline until = forever) noexcept
    {
        return detail::status_of(co_writer_flush(writer_.get(), until.native_handle()));
    }

    size_t buffered() const noexcept
    {
        return co_writer_buffered(writer_.get());
    }
    co_writer *native_handle() const noexcept
    {
        return writer_.get();
    }

  private:
    detail::handle<co_writer, co_writer_free> writer_;
};

/// While it lives, these signals are kept for wait, in place of their usual actions.
class signals
{
  public:
    signals(std::initializer_list<int> numbers)
    {
        co_signals *opened = nullptr;
        if (int error = co_signals_open(&opened, numbers.begin(), numbers.size()))
            detail::raise("cogo::signals", error);
        signals_.reset(opened);
    }

    /// Gives the number of a signal that has arrived.
    result<int> wait(deadline until = forever) const noexcept
    {
        return detail::number_of<int>(co_signals_wait(signals_.get(), until.native_handle()));
    }

    /// For on_readable. Follow up with wait(cogo::nowait).
    int fd() const noexcept
    {
        return co_signals_fd(signals_.get());
    }

  private:
    detail::handle<co_signals, co_signals_close> signals_;
};

/// Waits for a child process to end, reaps it, and gives its status as waitpid does.
inline result<int> wait_for_child(pid_t pid, deadline until = forever) noexcept
{
    int ending = 0;
    if (int error = co_child_wait(pid, &ending, until.native_handle()))
        return detail::failed(error);
    return ending;
}

} // namespace cogo

#endif
