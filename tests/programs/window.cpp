// Opens a Qt window with a table and an editor, draws it, and prints what it drew.
#include <QtWidgets>
#include <cstdio>

int main(int argc, char **argv) {
  QApplication application(argc, argv);
  QSplitter window;
  auto *table = new QTableWidget(200, 4, &window);
  auto *editor = new QTextEdit("<h1>Heading</h1><p>Some <b>rich</b> text</p>", &window);
  for (int cell = 0; cell < 800; cell++) table->setItem(cell / 4, cell % 4, new QTableWidgetItem(QString::number(cell * 7919 % 1000)));
  window.resize(800, 600);
  window.show();
  QTimer::singleShot(500, [&] {
    table->sortItems(1);
    std::printf("%d %s %s\n", window.grab().width(), qPrintable(table->item(0, 1)->text()), qPrintable(editor->toPlainText()));
    application.quit();
  });
  return application.exec();
}
