// Boost.Asio, which is compiled into the program, so that its calls count as the program's own.
// Every other request makes blocking calls, under CO_INTERRUPT_BREAK. The rest run the handle's own
// io_context, which no interruption ends, so a timer looks for one and closes the socket. They also
// need a wake-up that goes to an io_context on another thread and comes back.
#include "echo_server.h"

#include <cogo/hooks.h>

#include <utility> // Asio 1.74 uses it without including it

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/write.hpp>

#include <string>
#include <thread>

namespace asio = boost::asio;
using boost::system::error_code;
using tcp = asio::ip::tcp;

struct client {
    asio::io_context io;
    tcp::socket socket{io};
    asio::steady_timer timer{io};
    std::string answer, report;
    bool has_connected = false;
};

static tcp::endpoint server;
static asio::io_context *other_context, *crowds_context;

void prepare()
{
    server = {asio::ip::address_v4::loopback(), static_cast<uint16_t>(start_echo_server(false))};
    crowds_context = new asio::io_context;
    other_context = new asio::io_context;
    std::thread([] {
        auto work = asio::make_work_guard(*other_context);
        other_context->run();
    }).detach();
}

client *client_new()
{
    return new client;
}

// The whole crowd runs one io_context, and counts on a strand, with a sleep in each handler.
static void share_a_context()
{
    enum { STEPS = 5 };
    static auto strand = asio::make_strand(*crowds_context);
    static int count;
    for (int i = 0; i < STEPS; i++)
        asio::post(strand, [] {
            int before = count;
            usleep(10);
            expect(strand.running_in_this_thread(), "keeping to the strand", nullptr);
            count = before + 1;
        });
    meet();
    crowds_context->run();
    expect(count == CROWD * STEPS && !strand.running_in_this_thread(), "counting", nullptr);
}

static error_code ask_blocking(client &self, const request &request)
{
    error_code error;
    co_interrupt_mode outer = co_interrupt_begin(CO_INTERRUPT_BREAK);
    if (!std::exchange(self.has_connected, true) && !self.socket.connect(server, error))
        self.socket.set_option(tcp::no_delay(true));
    if (!error)
        asio::write(self.socket, asio::buffer(request.text, request.size), error);
    if (!error)
        asio::read(self.socket, asio::buffer(self.answer), error);
    co_interrupt_end(outer);
    return error;
}

static void watch_for_interruption(client &self, const bool &done)
{
    self.timer.expires_after(std::chrono::milliseconds(5));
    self.timer.async_wait([&](error_code) {
        if (done)
            return;
        if (is_interrupted())
            self.socket.close();
        else
            watch_for_interruption(self, done);
    });
}

static error_code ask_in_loop(client &self, const request &request)
{
    error_code outcome;
    bool done = false, came_back = false;
    auto finish = [&](error_code error, size_t) {
        outcome = error;
        done = true;
        self.timer.cancel();
    };
    auto receive = [&](error_code error, size_t) {
        if (error)
            return finish(error, 0);
        asio::async_read(self.socket, asio::buffer(self.answer), finish);
    };
    auto send = [&](error_code error) {
        if (error || self.socket.set_option(tcp::no_delay(true), error))
            return finish(error, 0);
        asio::async_write(self.socket, asio::buffer(request.text, request.size), receive);
    };
    watch_for_interruption(self, done);
    if (std::exchange(self.has_connected, true))
        send({});
    else
        self.socket.async_connect(server, send);
    self.io.get_executor().on_work_started();
    asio::post(*other_context, [&] {
        asio::post(self.io, [&] {
            came_back = self.io.get_executor().running_in_this_thread();
            self.io.get_executor().on_work_finished();
        });
    });
    self.io.restart();
    self.io.run();
    expect(done && came_back, "io_context::run", nullptr);
    return outcome;
}

const char *client_ask(client *self, const request *request)
{
    if (request->kind == GATHERED)
        share_a_context();
    self->answer.assign(request->size, '\0');
    bool blocks = request->id % 2;
    error_code error = blocks ? ask_blocking(*self, *request) : ask_in_loop(*self, *request);
    if (!error) {
        expect_answer(request, self->answer.data(), self->answer.size());
        return nullptr;
    }
    self->report = (blocks ? "a blocking call: " : "a handler: ") + error.message();
    return self->report.c_str();
}

bool client_is_dead(client *self)
{
    return !self->report.empty() || (self->has_connected && !self->socket.is_open());
}

// The other thread may still be on its way out of the post, so it is the one to delete the context.
void client_free(client *self)
{
    asio::post(*other_context, [self] { delete self; });
}
