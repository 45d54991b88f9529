"""A Flask service."""
import flask

app = flask.Flask(__name__)


class Cart:
    def __init__(self, count):
        self.items = [{"name": f"item {i}", "price": i * 7 % 100} for i in range(count)]

    def sorted(self):
        return sorted(self.items, key=lambda item: item["price"])


@app.get("/cart/<int:count>")
def cart(count):
    return flask.render_template_string("{% for i in items %}<li>{{ i.name|title }} {{ i.price }}{% endfor %}", items=Cart(count).sorted())
