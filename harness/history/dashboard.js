// asv's overview draws lines alone, so a history of one commit would look empty.
$.plot.plugins.push({
  init(plot) {
    plot.hooks.processRawData.push((_, series, data) => {
      if (series.lines.show && data.filter((point) => point && point[1] !== null).length === 1) {
        series.points.show = true;
      }
    });
  },
});
